# One job for a whole fleet. The node source needs include_tasks. In each environment, label the
# workloads that share a database, and one that has to run the migration:
#   kubectl -n prod label deploy web worker kubernetes-workloads/lock=orders-db
#   kubectl -n prod label deploy web kubernetes-workloads/task=migrate
# Put your own migration in place of the command.
- name: migrate the fleet
  description: Migrates each database whose app has a new image, in every namespace and cluster.
  loglevel: INFO
  nodeFilterEditable: false
  nodefilters:
    # Every state is selected, and the step decides by the record. A narrower filter would let
    # the job succeed beside an unknown outcome, or when Rundeck's list is older than a deploy.
    filter: "tasks:migrate: .+ run_once: true"
    dispatch: {threadcount: 1, keepgoing: true}
  nodesSelectedByDefault: true
  sequence:
    strategy: node-first
    keepgoing: false
    commands:
      - type: kubernetes-workloads-run
        nodeStep: true
        configuration:
          task: migrate
          once_per: image
          command: alembic upgrade head

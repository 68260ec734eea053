# A whole release. Put your own workloads, image and migration in place of these.
# The workloads share a database, so label them with one lock:
#   kubectl -n prod label deploy/web deploy/worker cronjob/report kubernetes-workloads/lock=orders-db
#   kubectl -n prod label deploy/web kubernetes-workloads/task=migrate
# Its rollout steps name their workloads, so the project must give them a kubeconfig: see
# project.properties. Whoever runs it also needs permission to run "start workers".
- name: release
  description: Stops the workers, migrates once for the new image, deploys it, and starts the workers.
  loglevel: INFO
  options:
    - name: version
      required: true
      regex: "[A-Za-z0-9_][A-Za-z0-9_.-]*"
  nodeFilterEditable: false
  nodefilters: &one_node
    filter: "default:workload_id: prod/deployment/web run_once: true"
    # With more threads, killing the job may not reach its steps.
    dispatch: {threadcount: 1, keepgoing: false}
  nodesSelectedByDefault: true
  sequence:
    strategy: node-first
    keepgoing: false
    commands:
      - type: kubernetes-workloads-rollout
        nodeStep: true
        configuration: {workload: prod/deployment/worker, action: stop}
        # After a failure, the workers start again as soon as the lock allows, and the job fails.
        errorhandler: &start_workers
          jobref: {name: start workers, nodeStep: true, childNodes: false}
      - type: kubernetes-workloads-rollout
        nodeStep: true
        configuration: {workload: prod/cronjob/report, action: stop}
        errorhandler: *start_workers
      - type: kubernetes-workloads-run
        nodeStep: true
        configuration:
          task: migrate
          place: one-off
          image: registry.example/shop:${option.version}
          note: ${option.version}
          time_limit: 30m
          command: alembic upgrade head
        errorhandler: *start_workers
      - type: kubernetes-workloads-rollout
        nodeStep: true
        configuration:
          action: set-image
          image: registry.example/shop:${option.version}
          container: "*"
          undo_on_failure: "true"
          fail_fast: "true"
          print_data: "true"
        plugins:
          LogFilter:
            - type: key-value-data
              config: {regex: '^RUNDECK:DATA:(\w+)=(.*)$'}
        errorhandler: *start_workers
      - type: kubernetes-workloads-rollout
        nodeStep: true
        configuration:
          workload: prod/deployment/worker
          action: set-image
          image: registry.example/shop:${option.version}
          container: "*"
          note: web had ${data.previous_image}
        errorhandler: *start_workers
      - type: kubernetes-workloads-rollout
        nodeStep: true
        configuration:
          workload: prod/cronjob/report
          action: set-image
          image: registry.example/shop:${option.version}
          container: "*"
        errorhandler: *start_workers
      - *start_workers

- name: start workers
  description: Undoes the stops of a release. Run it yourself after a release that was killed.
  loglevel: INFO
  multipleExecutions: true
  nodeFilterEditable: false
  nodefilters: *one_node
  nodesSelectedByDefault: true
  sequence:
    strategy: node-first
    keepgoing: true
    commands:
      - type: kubernetes-workloads-rollout
        nodeStep: true
        configuration: {workload: prod/deployment/worker, action: start}
      - type: kubernetes-workloads-rollout
        nodeStep: true
        configuration: {workload: prod/cronjob/report, action: start}

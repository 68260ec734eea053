# The node source needs include_tasks, and each workload needs one run of the task on record.
# The command leaves a line in /tmp/marks.log: put your own migration in its place.
- name: migrate what is pending
  description: Migrates each workload whose image has not been migrated yet, in every cluster.
  loglevel: INFO
  nodeFilterEditable: false
  nodefilters:
    # The list of nodes may be old. The step reads the record again, so nothing runs twice.
    filter: "tasks:migrate: pending run_once: true"
    dispatch: {threadcount: 1, keepgoing: true, successOnEmptyNodeFilter: true}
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
          command: echo migrated ${node.default:workload} | tee -a /tmp/marks.log

- name: vacuum
  description: Runs in the pod that is the database's primary at that moment.
  loglevel: INFO
  nodeFilterEditable: false
  nodefilters:
    filter: "default:workload_id: prod/statefulset/db"
    dispatch: {threadcount: 1, keepgoing: false}
  nodesSelectedByDefault: true
  sequence:
    strategy: node-first
    keepgoing: false
    commands:
      - type: kubernetes-workloads-run
        nodeStep: true
        configuration:
          task: vacuum
          once_per: execution
          selector: role=primary
          only_one: "true"
          # The primary is the one to use, whichever revision it has.
          wait_for: nothing
          command: vacuumdb --all

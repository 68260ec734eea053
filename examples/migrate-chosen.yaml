- name: migrate
  description: Runs once, for the workload that you choose.
  loglevel: INFO
  multipleExecutions: false
  options:
    - name: workload
      required: true
      optionValuesPluginType: kubernetes-workloads-options
      # Rundeck does not hold a caller to the drop-down, and reads the value as a regular
      # expression. This pattern lets no wildcard through, not even a dot.
      regex: "[a-z0-9-]+/[a-z0-9]+/[a-z0-9-]+"
  nodefilters:
    filter: "default:workload_id: ${option.workload} run_once: true"
    dispatch: {threadcount: 1, keepgoing: false}
  nodesSelectedByDefault: true
  sequence:
    strategy: node-first
    keepgoing: false
    commands:
      - exec: echo command ${node.default:workload} $HOSTNAME | tee -a /tmp/migrations.log

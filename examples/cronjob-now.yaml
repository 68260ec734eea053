# The node source needs include_idle=true.
- name: report now
  description: Runs the CronJob's own command, without waiting for its schedule.
  loglevel: INFO
  nodeFilterEditable: false
  nodefilters:
    filter: "default:workload_id: prod/cronjob/report"
    dispatch: {threadcount: 1, keepgoing: false}
  nodesSelectedByDefault: true
  sequence:
    strategy: node-first
    keepgoing: false
    commands:
      - type: kubernetes-workloads-run
        nodeStep: true
        configuration:
          task: run now
          once_per: execution
          place: one-off

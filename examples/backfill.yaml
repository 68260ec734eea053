- name: backfill
  description: Backfills one month, once, in a pod of its own that outlives deploys and Rundeck.
  loglevel: INFO
  options:
    - name: month
      required: true
      regex: "[0-9]{4}-[0-9]{2}"
  nodeFilterEditable: false
  nodefilters:
    filter: "default:workload_id: prod/deployment/billing"
    dispatch: {threadcount: 1, keepgoing: false}
  nodesSelectedByDefault: true
  sequence:
    strategy: node-first
    keepgoing: false
    commands:
      - type: kubernetes-workloads-run
        nodeStep: true
        configuration:
          task: backfill
          once_per: key
          key: ${option.month}
          place: one-off
          forward_options: "true"
          time_limit: 6h
          command: ./manage.py backfill --month "$RD_OPTION_MONTH"

# The node source needs include_tasks. Add a notification on failure, so that someone hears of it.
- name: watch migrations
  description: Fails for as long as an unknown outcome holds up a migration.
  loglevel: INFO
  schedule: {crontab: "0 0/10 * ? * * *"}
  nodeFilterEditable: false
  nodefilters:
    filter: "tasks:migrate: unknown run_once: true"
    dispatch: {threadcount: 1, keepgoing: true, successOnEmptyNodeFilter: true}
  nodesSelectedByDefault: true
  sequence:
    strategy: node-first
    keepgoing: false
    commands:
      - type: kubernetes-workloads-status
        nodeStep: true
        configuration: {task: migrate, check: "true", history: "true"}

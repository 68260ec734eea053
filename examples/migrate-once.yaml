# Each step leaves a line in /tmp/migrations.log. Put your own migration in their place.
- name: migrate once
  description: Runs once for each Deployment of each cluster, in its best pod.
  loglevel: INFO
  multipleExecutions: false
  nodeFilterEditable: false
  nodefilters:
    filter: "default:workload_kind: Deployment run_once: true"
    dispatch: {threadcount: 1, keepgoing: false}
  nodesSelectedByDefault: true
  sequence:
    strategy: node-first
    keepgoing: false
    commands:
      - exec: echo command ${node.default:workload} $HOSTNAME | tee -a /tmp/migrations.log
      - script: |
          #!/bin/sh
          echo "script @node.default:workload@ $HOSTNAME" | tee -a /tmp/migrations.log

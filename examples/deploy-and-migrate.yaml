# Put your own image and migration in place of these.
- name: deploy and migrate
  description: Migrates billing's database with the new image, once for each version, and then deploys that image.
  loglevel: INFO
  options:
    - name: version
      required: true
      regex: "[A-Za-z0-9_][A-Za-z0-9_.-]*"
    - name: force
      description: Migrate again although the record says done or unknown.
      values: ["false", "true"]
      value: "false"
      enforced: true
  nodeFilterEditable: false
  nodefilters:
    # It does not matter how many of the workload's nodes this selects. With several clusters,
    # the job runs once in each: add "default:cluster: NAME" to choose one.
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
          task: migrate
          lock: billing-db
          once_per: image
          place: one-off
          image: registry.example/billing:${option.version}
          force: ${option.force}
          command: ./manage.py migrate
      - type: kubernetes-workloads-rollout
        nodeStep: true
        configuration:
          action: set-image
          lock: billing-db
          image: registry.example/billing:${option.version}

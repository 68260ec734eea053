name: kubernetes-workloads
version: "@version@" # The build fills this in from contents/__init__.py.
rundeckPluginVersion: "1.2"
description: Kubernetes pods as nodes, so that a job runs once per workload.
author: The kubernetes-workloads maintainers
tags: [kubernetes, script]

# Rundeck's YAML parser takes at most 50 aliases in one file.
providers:
  - name: kubernetes-workloads
    service: ResourceModelSource
    title: Kubernetes Workloads / Nodes
    description: |-
      Lists pods as nodes. Filter by "run_once: true" to run a job once per Deployment.

      If the source fails, Rundeck shows its exit code, and service.log has the cause and the fix. So does the terminal command "kubernetes-workloads check":

      * 2: a setting is wrong
      * 3: credentials are missing, cannot be loaded, or are rejected
      * 4: the account lacks a permission
      * 5: the cluster is unreachable, failing or too slow, or TLS failed
      * 6: the reply is not a pod list, or is too large
      * 7: Python 3.10+ or one of its packages is missing or too old
    plugin-type: script
    resource-format: resourcejson
    script-interpreter: python3
    script-file: pods-resource-model.py
    config:
      - &config_file
        name: config_file
        type: String
        title: Kubeconfig
        description: "Path on the Rundeck server. With neither this nor a URL: the default kubeconfig, else the pod's service account. Example: /etc/rundeck/kubeconfig"
        renderingOptions: { groupName: Cluster }
      - &contexts
        name: contexts
        type: String
        title: Contexts
        description: "List several clusters of the kubeconfig: names, globs or alias=context. Blank means its current context. Example: prod-*, lab=kind-lab"
        renderingOptions: { groupName: Cluster }
      - &url
        name: url
        type: String
        title: Cluster URL
        description: "The API server, if you sign in with a token and no kubeconfig. Example: https://k8s.example:6443"
        renderingOptions: { groupName: Or sign in with a token }
      - &token_storage_path
        name: token_storage_path
        type: String
        title: Token in key storage
        description: "A password entry that holds the token. Example: keys/kubernetes/prod"
        renderingOptions:
          groupName: Or sign in with a token
          selectionAccessor: STORAGE_PATH
          storage-path-root: keys
          valueConversion: STORAGE_PATH_AUTOMATIC_READ
          # Otherwise a blank path would keep the script from running at all.
          valueConversionFailure: remove
      - &token
        name: token
        type: String
        title: Token
        description: "The token itself, kept in the project's settings. Key storage is safer. Example: eyJhbGciOi..."
        renderingOptions: { groupName: Or sign in with a token, displayType: PASSWORD }
      - &ssl_ca_cert
        name: ssl_ca_cert
        type: String
        title: CA certificate
        description: "Path of the cluster's CA, in PEM. Example: /etc/rundeck/cluster-ca.crt"
        renderingOptions: { groupName: Or sign in with a token }
      # Not a Boolean, for which saving the form would store false.
      - &verify_ssl
        name: verify_ssl
        type: Select
        values: ["true", "false"]
        default: "true"
        title: Verify TLS
        description: "With false, the token goes to whoever answers at the URL. Example: true"
        renderingOptions: { groupName: Or sign in with a token }

      - &namespace_filter
        name: namespace_filter
        type: String
        title: Namespaces
        description: "Only these, so a Role in each is enough. Blank means all. Example: prod, staging"
        renderingOptions: { groupName: Which pods }
      - &exclude_namespaces
        name: exclude_namespaces
        type: String
        title: Exclude namespaces
        description: "Ignored when Namespaces is set. Example: kube-system, monitoring"
        renderingOptions: { groupName: Which pods }
      - &namespace_selector
        name: namespace_selector
        type: String
        title: Namespace selector
        description: "Only namespaces with these labels. Example: department=payments"
        renderingOptions: { groupName: Which pods }
      - &label_selector
        name: label_selector
        type: String
        title: Label selector
        description: "Only pods with these labels, as for kubectl -l. Example: tier=backend,role!=replica"
        renderingOptions: { groupName: Which pods }
      - &field_selector
        name: field_selector
        type: String
        title: Field selector
        description: "Only pods with these fields. Example: spec.nodeName=worker-1"
        renderingOptions: { groupName: Which pods }
      - &running
        name: running
        type: Boolean
        title: Running only
        description: "Only containers whose status is running. Example: a pod that is starting or not ready is left out."
        renderingOptions: { groupName: Which pods }
      - &include_idle
        name: include_idle
        type: Boolean
        title: Include idle workloads
        description: "Also one node for each workload that has no listed pod. Example: a Deployment that is scaled to zero, or a CronJob."
        renderingOptions: { groupName: Which pods }
      - name: include_sidecars
        type: Boolean
        title: Include native sidecars
        description: "Also list init containers that keep running. Example: a log shipper with restartPolicy Always."
        renderingOptions: { groupName: Which pods }

      - name: one_per_workload
        type: Boolean
        title: One node per workload
        description: "A workload node stands for the best pod, and a job runs in the one that is best then. Example: three replicas of billing are one node."
        renderingOptions: { groupName: Run once per workload }
      - &main_container_only
        name: main_container_only
        type: Boolean
        title: Main container only
        description: "Only the application's container. Example: app is listed, and its istio-proxy is not."
        renderingOptions: { groupName: Run once per workload }
      - &group_by
        name: group_by
        type: String
        title: Group by label
        description: "Pods of a namespace that share the first of these labels form one group, and are numbered together. Example: app.kubernetes.io/instance"
        renderingOptions: { groupName: Run once per workload }
      - name: set_executor
        type: Boolean
        default: "true"
        title: Run commands in the pods
        description: "Use this plugin's executor and copier, whatever the project's default. Example: the command hostname prints the pod's name."
        renderingOptions: { groupName: Run once per workload }

      - name: nodename_format
        type: String
        title: Node name
        description: "A template of attributes. Blank means the pod's and the container's name. Example: ${default:namespace}-${default:workload}"
        renderingOptions: { groupName: Names and attributes }
      - name: tags
        type: String
        default: tag.selector=default:status
        title: Tags
        description: "Fixed tags, and tags from attributes. Example: k8s, tag.selector=default:workload"
        renderingOptions: { groupName: Names and attributes }
      - name: mapping
        type: String
        title: Mapping
        description: "New attributes from existing ones. Example: team.selector=labels:team, team.default=nobody"
        renderingOptions: { groupName: Names and attributes }
      - name: attributes
        type: String
        title: Default attributes
        description: "Fixed values for every node, quoted as in a shell. Example: env=prod note='ask first'"
        renderingOptions: { groupName: Names and attributes }
      - &annotations
        name: annotations
        type: String
        title: Annotations
        description: "Keys or globs to show as annotations:KEY. Example: example.com/owner, prometheus.io/*"
        renderingOptions: { groupName: Names and attributes }
      - &node_details
        name: node_details
        type: Boolean
        title: Zone and CPU type
        description: "Add the zone, region, pool and CPU type of each pod's Kubernetes Node. Example: osArch is arm64."
        renderingOptions: { groupName: Names and attributes }
      - name: include_tasks
        type: Boolean
        title: Task states
        description: "Add tasks:NAME, with the state of each task that the workload has run or that its label names. Example: tasks:migrate is pending."
        renderingOptions: { groupName: Names and attributes }
      - name: emoticon
        type: Boolean
        title: Status signs
        description: "Put a sign before the status. Example: a thumbs-up for running, a cross for waiting."
        renderingOptions: { groupName: Names and attributes }

      - name: route_by
        type: String
        title: Route by
        description: "The attribute whose value picks the account for a node's steps. Example: labels:access"
        renderingOptions: { groupName: An account for each team, grouping: secondary }
      - name: routes
        type: String
        title: Routes
        description: "On each line a value, a context of the kubeconfig, and the namespaces that may ask for it. Example: pci pci-admin payments billing-*"
        renderingOptions: { groupName: An account for each team, grouping: secondary, displayType: MULTI_LINE }

      - &interpreter
        name: interpreter
        type: String
        title: Python
        description: "One that has the kubernetes package, if python3 does not. Example: /opt/rundeck-python/bin/python"
        renderingOptions: { groupName: On the Rundeck server }
      - name: timeout
        type: String
        title: Timeout
        description: "Seconds for the whole listing. Blank means 300. Example: 60"
        renderingOptions: { groupName: On the Rundeck server }
      - &from_cache
        name: from_cache
        type: Boolean
        title: List from the API server's cache
        description: "Faster, and spares etcd, but the list may be a little old. Example: on, for a large cluster."
        renderingOptions: { groupName: On the Rundeck server }
      - &use_cache
        name: use_cache
        type: Boolean
        title: Use the cache
        description: "The same as the setting above. Example: on, in a project that already has it."
        renderingOptions: { groupName: From the official plugin, grouping: secondary }
      - &debug
        name: debug
        type: Boolean
        title: Debug
        description: "Log each request, and a traceback on failure. Example: on, while you look for a fault."
        renderingOptions: { groupName: On the Rundeck server }

  - name: kubernetes-workloads-executor
    service: NodeExecutor
    title: Kubernetes Workloads / Executor
    description: |-
      Runs a command in a node's container. A node's own cluster wins over the one set here.

      The exit code is the command's. 255 means that nothing ran, and 254 that the outcome is unknown.
    plugin-type: script
    script-interpreter: python3
    script-file: pods-node-executor.py
    config:
      - &shell
        name: shell
        type: String
        title: Shell
        description: "Blank means bash where the image has it, else sh. A node's kube-pod-shell wins. Example: /bin/sh"
        renderingOptions:
          groupName: In the container
          instance-scope-node-attribute: kube-pod-shell
      - name: forward_options
        type: Boolean
        title: Forward job options
        description: "Give commands the RD_OPTION_* and RD_JOB_* variables. Example: echo $RD_OPTION_VERSION"
        renderingOptions: { groupName: In the container }
      - *interpreter
      - *debug
      - *config_file
      - *url
      - *token_storage_path
      - *token
      - *ssl_ca_cert
      - *verify_ssl
      - &node_token
        name: node_token
        type: String
        title: The node's own key
        description: "Leave blank: it comes from the source's Default attributes. Example: kubernetes:token_storage_path=keys/kubernetes/prod"
        renderingOptions:
          groupName: Or sign in with a token
          instance-scope-node-attribute: kubernetes:token_storage_path
          valueConversion: STORAGE_PATH_AUTOMATIC_READ
          valueConversionFailure: remove

  - name: kubernetes-workloads-copier
    service: FileCopier
    title: Kubernetes Workloads / Copier
    description: |-
      Copies a file into a node's container. A node's own cluster wins over the one set here.

      The destination is replaced only once the whole file has arrived.
    plugin-type: script
    script-interpreter: python3
    script-file: pods-copy-file.py
    script-args: copy # Rundeck requires some. The script reads only its environment.
    config:
      - *shell
      - *interpreter
      - *debug
      - *config_file
      - *url
      - *token_storage_path
      - *token
      - *ssl_ca_cert
      - *verify_ssl
      - *node_token

  - name: kubernetes-workloads-options
    service: OptionValues
    title: Kubernetes Workloads / Options
    description: Offers the live workloads, or the values of another attribute, in a drop-down.
    plugin-type: script
    script-interpreter: python3
    script-file: workload-options.py
    config:
      - name: attribute
        type: String
        title: Attribute
        description: "Whose values to offer. Blank means default:workload_id. Example: default:namespace"
        renderingOptions: { groupName: Names and attributes }
      - *annotations
      - *node_details
      - *config_file
      - *contexts
      - *namespace_filter
      - *exclude_namespaces
      - *namespace_selector
      - *label_selector
      - *field_selector
      - *running
      - *include_idle
      - *group_by
      - *main_container_only
      - *interpreter
      - name: timeout
        type: String
        title: Timeout
        description: "Seconds that the job's form may wait. Blank means 15. Example: 5"
        renderingOptions: { groupName: On the Rundeck server }
      - *from_cache
      - *use_cache
      - *debug

  # A step's switches and choices are FreeSelect: Rundeck checks a Boolean or a Select before it
  # expands ${option.x}. Settings of the scope Project are repeated, for want of aliases.
  # None is "required", since a server would then reject all of that step's project settings.
  - name: kubernetes-workloads-run
    service: WorkflowNodeStep
    title: Kubernetes Workloads / Run once
    description: |-
      Runs a command once for the node's workload, on its new code, and keeps a record in the cluster.

      The exit code is the command's. 255 means that nothing ran, and 254 that the outcome is unknown.
    plugin-type: script
    script-interpreter: python3
    script-file: workload-run.py
    config:
      - name: command
        type: String
        title: Command
        description: 'Shell text. It runs with -e and pipefail, so a command that fails ends it. Before Rundeck 6.1, an unknown ${...} becomes nothing, so write $HOME and never ${HOME}. Rundeck pastes options in unquoted, so forward them instead. Example: ./manage.py migrate "$RD_OPTION_TARGET"'
        # These keep ${HOME} whole: the first on Rundeck 6.1, and the second from 6.2.
        blankIfUnexpandable: false
        unexpandableBehaviorFrom: unexpandable
        renderingOptions: { groupName: What to run, displayType: CODE, codeSyntaxMode: sh }
      - name: task
        type: String
        title: Task
        description: "A name for this piece of work. It is required. Example: migrate"
        renderingOptions: { groupName: What to run }
      - name: lock
        type: String
        title: Lock
        description: "A name for what the task changes. Tasks and rollouts with one lock take turns. Blank takes the label kubernetes-workloads/lock of the workload. Example: orders-db"
        renderingOptions: { groupName: What to run }
      - name: once_per
        type: FreeSelect
        values: [revision, image, key, execution]
        labels: { revision: Each revision of the workload, image: Each image, key: Each key, execution: Each execution and its retries }
        title: Once per
        description: "What the task runs once for. Blank means each image under a lock, and otherwise each revision. Example: image"
        renderingOptions: { groupName: What to run }
      - name: place
        type: FreeSelect
        values: [pod, one-off]
        labels: { pod: A running pod, one-off: A new one-off pod }
        default: pod
        title: Place
        description: "A running pod, or a new pod that is made from the workload's template. Example: one-off"
        renderingOptions: { groupName: What to run }
      - name: image
        type: String
        title: Image
        description: "A one-off pod runs this image. In a running pod, first wait until the workload has it. Example: billing:${option.version}"
        renderingOptions: { groupName: What to run }
      - name: key
        type: String
        title: Key
        description: "Any text, for once per key. Example: ${option.month}"
        renderingOptions: { groupName: How often, grouping: secondary }
      - name: scope
        type: FreeSelect
        values: [workload, namespace]
        labels: { workload: This workload, namespace: The whole namespace }
        default: workload
        title: Scope
        description: "Who shares the task if it has no lock. Example: workload"
        renderingOptions: { groupName: How often, grouping: secondary }
      - name: force
        type: FreeSelect
        values: ["true", "false"]
        title: Force
        description: "Run although the record says done or unknown. Example: ${option.force}"
        renderingOptions: { groupName: How often, grouping: secondary }
      - name: dry_run
        type: FreeSelect
        values: ["true", "false"]
        title: Dry run
        description: "Say what would happen, or which role is missing, and change nothing. Example: true, for a new job."
        renderingOptions: { groupName: How often, grouping: secondary }
      - name: note
        type: String
        title: Note
        description: "Any short text for the history. Example: ${option.ticket}"
        renderingOptions: { groupName: How often, grouping: secondary }
      - name: forward_options
        type: FreeSelect
        values: ["true", "false"]
        title: Forward job options
        description: 'Give the command the RD_OPTION_* and RD_JOB_* variables. Example: echo "$RD_OPTION_VERSION"'
        renderingOptions: { groupName: What the command is given, grouping: secondary }
      - name: variables
        type: String
        title: Variables
        description: "NAME=value on each line. Before Rundeck 6.1, an unknown ${...} becomes nothing, so write $HOME and never ${HOME}. Example: BATCH_SIZE=500"
        blankIfUnexpandable: false
        unexpandableBehaviorFrom: unexpandable
        renderingOptions: { groupName: What the command is given, grouping: secondary, displayType: MULTI_LINE }
      - name: input
        type: String
        title: Input
        description: "Text for the command's stdin. Before Rundeck 6.1, an unknown ${...} becomes nothing, so write $HOME and never ${HOME}. Example: VACUUM ANALYZE orders;"
        blankIfUnexpandable: false
        unexpandableBehaviorFrom: unexpandable
        renderingOptions: { groupName: What the command is given, grouping: secondary, displayType: MULTI_LINE }
      - name: time_limit
        type: String
        title: Time limit
        description: "End the command after this long, even if Rundeck has gone. Blank means never. Example: 90m"
        renderingOptions: { groupName: What the command is given, grouping: secondary }
      - name: shell
        type: String
        title: Shell
        description: "Blank means bash where the image has it, else sh. With none, the words run without a shell. Example: /bin/sh"
        renderingOptions: { groupName: What the command is given, grouping: secondary }
      - name: wait_for
        type: FreeSelect
        values: [new-pod, rollout, nothing]
        labels: { new-pod: A pod with the new code, rollout: The end of the rollout, nothing: Nothing }
        default: new-pod
        title: Wait for
        description: "What a run in a running pod waits for. Example: new-pod"
        renderingOptions: { groupName: Which pod, grouping: secondary }
      - name: selector
        type: String
        title: Pod labels
        description: "Labels that the running pod must have now. Example: role=primary"
        renderingOptions: { groupName: Which pod, grouping: secondary }
      - name: only_one
        type: FreeSelect
        values: ["true", "false"]
        title: Only one pod
        description: "Refuse if two running pods match. Example: true, with role=primary."
        renderingOptions: { groupName: Which pod, grouping: secondary }
      - name: container
        type: String
        title: Container
        description: "Blank means the main container. Example: worker"
        renderingOptions: { groupName: Which pod, grouping: secondary }
      - name: keep_labels
        type: FreeSelect
        values: ["true", "false"]
        title: Keep labels
        description: "Give the pod the labels of the workload's selector. Example: true, if a NetworkPolicy needs them."
        renderingOptions: { groupName: A one-off pod, grouping: secondary }
      - name: skip_containers
        type: String
        title: Skip containers
        description: "Init containers and sidecars to leave out. Example: wait-for-migration"
        renderingOptions: { groupName: A one-off pod, grouping: secondary }
      - name: memory
        type: String
        title: Memory
        description: "The main container's request and limit. Example: 2Gi"
        renderingOptions: { groupName: A one-off pod, grouping: secondary }
      - name: cpu
        type: String
        title: CPU
        description: "The main container's request and limit. Example: 250m"
        renderingOptions: { groupName: A one-off pod, grouping: secondary }
      - name: workload
        type: String
        title: Workload
        description: "Act on this workload and ignore the node. The project must give this step a kubeconfig or a token. Example: prod/deployment/billing"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: timeout
        type: String
        title: Timeout
        description: "Seconds to wait for the cluster or a lock, never for the command. Blank means 600. Example: 1800"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: print_data
        type: FreeSelect
        values: ["true", "false"]
        title: Print data
        description: "Print RUNDECK:DATA lines, for the key-value-data log filter. Example: true, so that a later step can read ${data.ran}."
        renderingOptions: { groupName: More, grouping: secondary }
      - { name: config_file, type: String, scope: Project, title: Kubeconfig }
      - { name: contexts, type: String, scope: Project, title: Context }
      - { name: url, type: String, scope: Project, title: Cluster URL }
      - { name: token_storage_path, type: String, scope: Project, title: Token in key storage, renderingOptions: { valueConversion: STORAGE_PATH_AUTOMATIC_READ, valueConversionFailure: remove } }
      - { name: token, type: String, scope: Project, title: Token, renderingOptions: { displayType: PASSWORD } }
      - { name: ssl_ca_cert, type: String, scope: Project, title: CA certificate }
      - { name: verify_ssl, type: String, scope: Project, title: Verify TLS }
      - { name: interpreter, type: String, scope: Project, title: Python }
      - { name: debug, type: Boolean, scope: Project, title: Debug }
      - { name: unexpandable, type: String, scope: Project, default: preserveBash, title: Leave as it is }

  - name: kubernetes-workloads-status
    service: WorkflowNodeStep
    title: Kubernetes Workloads / Status
    description: |-
      Shows whether each task of the node's workload is done, pending, running, failed or unknown.
    plugin-type: script
    script-interpreter: python3
    script-file: workload-status.py
    config:
      - name: task
        type: String
        title: Task
        description: "Only this task. Example: migrate"
        renderingOptions: { groupName: What to show }
      - name: lock
        type: String
        title: Lock
        description: "Only the tasks under this lock. Example: orders-db"
        renderingOptions: { groupName: What to show }
      - name: check
        type: FreeSelect
        values: ["true", "false"]
        title: Check
        description: "Fail unless there is a task, and each is done. Example: true, in a scheduled job."
        renderingOptions: { groupName: What to show }
      - name: history
        type: FreeSelect
        values: ["true", "false"]
        title: History
        description: "Show the runs too. Example: true"
        renderingOptions: { groupName: What to show }
      - name: key
        type: String
        title: Key
        description: "The state for this key. Example: ${option.month}"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: output
        type: FreeSelect
        values: [table, json]
        labels: { table: A table, json: JSON }
        default: table
        title: Output
        description: "How to print it. Example: json"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: workload
        type: String
        title: Workload
        description: "Act on this workload and ignore the node. The project must give this step a kubeconfig or a token. Example: prod/deployment/billing"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: timeout
        type: String
        title: Timeout
        description: "Seconds to wait for the cluster or a lock, never for the command. Blank means 600. Example: 1800"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: print_data
        type: FreeSelect
        values: ["true", "false"]
        title: Print data
        description: "Print RUNDECK:DATA lines, for the key-value-data log filter. Example: true, so that a later step can read ${data.ran}."
        renderingOptions: { groupName: More, grouping: secondary }
      - { name: config_file, type: String, scope: Project, title: Kubeconfig }
      - { name: contexts, type: String, scope: Project, title: Context }
      - { name: url, type: String, scope: Project, title: Cluster URL }
      - { name: token_storage_path, type: String, scope: Project, title: Token in key storage, renderingOptions: { valueConversion: STORAGE_PATH_AUTOMATIC_READ, valueConversionFailure: remove } }
      - { name: token, type: String, scope: Project, title: Token, renderingOptions: { displayType: PASSWORD } }
      - { name: ssl_ca_cert, type: String, scope: Project, title: CA certificate }
      - { name: verify_ssl, type: String, scope: Project, title: Verify TLS }
      - { name: interpreter, type: String, scope: Project, title: Python }
      - { name: debug, type: Boolean, scope: Project, title: Debug }

  - name: kubernetes-workloads-mark
    service: WorkflowNodeStep
    title: Kubernetes Workloads / Mark a run
    description: |-
      Tells the record what a person knows: that a run succeeded, or that it must run again.
    plugin-type: script
    script-interpreter: python3
    script-file: workload-mark.py
    config:
      - name: run
        type: String
        title: Run
        description: "The start of the run's id. Or leave it blank, and name the task as the run step does. Example: 632bbe35"
        renderingOptions: { groupName: What to record }
      - name: outcome
        type: FreeSelect
        values: [succeeded, failed]
        labels: { succeeded: Succeeded - do not run it, failed: Failed - run it again }
        title: Outcome
        description: "What you have found. It is required. Example: succeeded"
        renderingOptions: { groupName: What to record }
      - name: reason
        type: String
        title: Reason
        description: "What you checked, for the history. It is required. Example: the new table is there"
        renderingOptions: { groupName: What to record }
      - name: task
        type: String
        title: Task
        description: "A name for this piece of work. Example: migrate"
        renderingOptions: { groupName: Or name it as the run step does, grouping: secondary }
      - name: lock
        type: String
        title: Lock
        description: "The task's lock, if no label gives it. Example: orders-db"
        renderingOptions: { groupName: Or name it as the run step does, grouping: secondary }
      - name: once_per
        type: FreeSelect
        values: [revision, image, key, execution]
        labels: { revision: Each revision of the workload, image: Each image, key: Each key, execution: Each execution and its retries }
        title: Once per
        description: "What the task runs once for. Blank means each image under a lock, and otherwise each revision. Example: image"
        renderingOptions: { groupName: Or name it as the run step does, grouping: secondary }
      - name: image
        type: String
        title: Image
        description: "Blank means the workload's image. Example: billing:${option.version}"
        renderingOptions: { groupName: Or name it as the run step does, grouping: secondary }
      - name: key
        type: String
        title: Key
        description: "Any text, for once per key. Example: ${option.month}"
        renderingOptions: { groupName: Or name it as the run step does, grouping: secondary }
      - name: scope
        type: FreeSelect
        values: [workload, namespace]
        labels: { workload: This workload, namespace: The whole namespace }
        default: workload
        title: Scope
        description: "Who shares the task if it has no lock. Example: workload"
        renderingOptions: { groupName: Or name it as the run step does, grouping: secondary }
      - name: place
        type: FreeSelect
        values: [pod, one-off]
        labels: { pod: A running pod, one-off: A new one-off pod }
        default: pod
        title: Place
        description: "A running pod, or a new pod that is made from the workload's template. Example: one-off"
        renderingOptions: { groupName: Or name it as the run step does, grouping: secondary }
      - name: container
        type: String
        title: Container
        description: "Blank means the main container. Example: worker"
        renderingOptions: { groupName: Or name it as the run step does, grouping: secondary }
      - name: workload
        type: String
        title: Workload
        description: "Act on this workload and ignore the node. The project must give this step a kubeconfig or a token. Example: prod/deployment/billing"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: timeout
        type: String
        title: Timeout
        description: "Seconds to wait for the cluster or a lock, never for the command. Blank means 600. Example: 1800"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: print_data
        type: FreeSelect
        values: ["true", "false"]
        title: Print data
        description: "Print RUNDECK:DATA lines, for the key-value-data log filter. Example: true, so that a later step can read ${data.ran}."
        renderingOptions: { groupName: More, grouping: secondary }
      - { name: config_file, type: String, scope: Project, title: Kubeconfig }
      - { name: contexts, type: String, scope: Project, title: Context }
      - { name: url, type: String, scope: Project, title: Cluster URL }
      - { name: token_storage_path, type: String, scope: Project, title: Token in key storage, renderingOptions: { valueConversion: STORAGE_PATH_AUTOMATIC_READ, valueConversionFailure: remove } }
      - { name: token, type: String, scope: Project, title: Token, renderingOptions: { displayType: PASSWORD } }
      - { name: ssl_ca_cert, type: String, scope: Project, title: CA certificate }
      - { name: verify_ssl, type: String, scope: Project, title: Verify TLS }
      - { name: interpreter, type: String, scope: Project, title: Python }
      - { name: debug, type: Boolean, scope: Project, title: Debug }

  - name: kubernetes-workloads-rollout
    service: WorkflowNodeStep
    title: Kubernetes Workloads / Rollout
    description: |-
      Changes the node's workload, once, and waits until it has rolled out.

      Exit 1 means that the rollout failed or timed out, and 255 that nothing changed.
    plugin-type: script
    script-interpreter: python3
    script-file: workload-rollout.py
    config:
      - name: action
        type: FreeSelect
        values: [wait, restart, set-image, scale, undo, stop, start]
        labels: { wait: Only wait, restart: Restart, set-image: Set the image, scale: Scale, undo: Undo the last rollout, stop: Stop, start: Start what was stopped }
        default: wait
        title: Action
        description: "What to do before waiting. Example: set-image"
        renderingOptions: { groupName: What to do }
      - name: image
        type: String
        title: Image
        description: "For set-image. Example: billing:${option.version}"
        renderingOptions: { groupName: What to do }
      - name: replicas
        type: String
        title: Replicas
        description: "For scale. Example: 3"
        renderingOptions: { groupName: What to do }
      - name: lock
        type: String
        title: Lock
        description: "Take turns with the tasks of this lock. Blank takes the label kubernetes-workloads/lock of the workload. Example: orders-db"
        renderingOptions: { groupName: What to do }
      - name: undo_on_failure
        type: FreeSelect
        values: ["true", "false"]
        title: Undo on failure
        description: "If this change does not roll out, put the template back. The step still fails. Example: true"
        renderingOptions: { groupName: What to do }
      - name: wait
        type: FreeSelect
        values: ["true", "false"]
        default: "true"
        title: Wait
        description: "Whether to wait for the rollout. Blank means true. Example: true"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: fail_fast
        type: FreeSelect
        values: ["true", "false"]
        title: Fail fast
        description: "Give up as soon as a new pod keeps crashing or cannot pull its image. Example: true"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: container
        type: String
        title: Container
        description: "For set-image. Blank means the main one, and * all that have its image. Example: *"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: note
        type: String
        title: Note
        description: "Any short text for the lock's history. Example: ${option.ticket}"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: force
        type: FreeSelect
        values: ["true", "false"]
        title: Force
        description: "Go ahead although an outcome under the lock is unknown, a task has failed for the image, or one runs with no lock. Example: ${option.force}"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: workload
        type: String
        title: Workload
        description: "Act on this workload and ignore the node. The project must give this step a kubeconfig or a token. Example: prod/deployment/billing"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: timeout
        type: String
        title: Timeout
        description: "Seconds to wait for the cluster or a lock, never for the command. Blank means 600. Example: 1800"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: print_data
        type: FreeSelect
        values: ["true", "false"]
        title: Print data
        description: "Print RUNDECK:DATA lines, for the key-value-data log filter. Example: true, so that a later step can read ${data.ran}."
        renderingOptions: { groupName: More, grouping: secondary }
      - { name: config_file, type: String, scope: Project, title: Kubeconfig }
      - { name: contexts, type: String, scope: Project, title: Context }
      - { name: url, type: String, scope: Project, title: Cluster URL }
      - { name: token_storage_path, type: String, scope: Project, title: Token in key storage, renderingOptions: { valueConversion: STORAGE_PATH_AUTOMATIC_READ, valueConversionFailure: remove } }
      - { name: token, type: String, scope: Project, title: Token, renderingOptions: { displayType: PASSWORD } }
      - { name: ssl_ca_cert, type: String, scope: Project, title: CA certificate }
      - { name: verify_ssl, type: String, scope: Project, title: Verify TLS }
      - { name: interpreter, type: String, scope: Project, title: Python }
      - { name: debug, type: Boolean, scope: Project, title: Debug }

  - name: kubernetes-workloads-logs
    service: WorkflowNodeStep
    title: Kubernetes Workloads / Logs
    description: |-
      Prints the log of the node's container. If its pod is gone, the workload's best pod is used.
    plugin-type: script
    script-interpreter: python3
    script-file: workload-logs.py
    config:
      - name: tail
        type: String
        title: Last lines
        description: "How many, or all. Blank means 200. Example: 1000"
        renderingOptions: { groupName: Which lines }
      - name: since
        type: String
        title: Since
        description: "Only lines that are newer than this. Example: 10m"
        renderingOptions: { groupName: Which lines }
      - name: previous
        type: FreeSelect
        values: ["true", "false"]
        title: Previous run
        description: "The log from before the container's last restart. Example: true, after a crash."
        renderingOptions: { groupName: Which lines }
      - name: follow
        type: FreeSelect
        values: ["true", "false"]
        title: Follow
        description: "Go on until the container ends or the job is killed. Example: true, to watch a backfill."
        renderingOptions: { groupName: Which lines }
      - name: all_pods
        type: FreeSelect
        values: ["true", "false"]
        title: All pods
        description: "Every replica's log, each line after its pod's name. Example: true, with a filter that selects one node."
        renderingOptions: { groupName: Which lines }
      - name: container
        type: String
        title: Container
        description: "Blank means the node's own. Example: worker"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: selector
        type: String
        title: Pod labels
        description: "Labels that the running pod must have now. Example: role=primary"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: only_one
        type: FreeSelect
        values: ["true", "false"]
        title: Only one pod
        description: "Refuse if two running pods match. Example: true, with role=primary."
        renderingOptions: { groupName: More, grouping: secondary }
      - name: workload
        type: String
        title: Workload
        description: "Act on this workload and ignore the node. The project must give this step a kubeconfig or a token. Example: prod/deployment/billing"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: timeout
        type: String
        title: Timeout
        description: "Seconds to wait for the cluster or a lock, never for the command. Blank means 600. Example: 1800"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: print_data
        type: FreeSelect
        values: ["true", "false"]
        title: Print data
        description: "Print RUNDECK:DATA lines, for the key-value-data log filter. Example: true, so that a later step can read ${data.ran}."
        renderingOptions: { groupName: More, grouping: secondary }
      - { name: config_file, type: String, scope: Project, title: Kubeconfig }
      - { name: contexts, type: String, scope: Project, title: Context }
      - { name: url, type: String, scope: Project, title: Cluster URL }
      - { name: token_storage_path, type: String, scope: Project, title: Token in key storage, renderingOptions: { valueConversion: STORAGE_PATH_AUTOMATIC_READ, valueConversionFailure: remove } }
      - { name: token, type: String, scope: Project, title: Token, renderingOptions: { displayType: PASSWORD } }
      - { name: ssl_ca_cert, type: String, scope: Project, title: CA certificate }
      - { name: verify_ssl, type: String, scope: Project, title: Verify TLS }
      - { name: interpreter, type: String, scope: Project, title: Python }
      - { name: debug, type: Boolean, scope: Project, title: Debug }

  - name: kubernetes-workloads-fetch
    service: WorkflowNodeStep
    title: Kubernetes Workloads / Fetch a file
    description: |-
      Copies one file from the node's container to the Rundeck server, whole or not at all, and prints its path.
    plugin-type: script
    script-interpreter: python3
    script-file: workload-fetch.py
    config:
      - name: path
        type: String
        title: File
        description: "Its path in the container. It is required. Example: /tmp/dump.sql"
        renderingOptions: { groupName: What to copy }
      - name: destination
        type: String
        title: Destination
        description: "A path within the project's folder for this step. Blank means a folder for this execution and node. Example: dumps/${node.name}.sql"
        renderingOptions: { groupName: What to copy }
      - name: shell
        type: String
        title: Shell
        description: "Blank means sh. Example: /busybox/sh"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: container
        type: String
        title: Container
        description: "Blank means the node's own. Example: worker"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: selector
        type: String
        title: Pod labels
        description: "Labels that the running pod must have now. Example: role=primary"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: only_one
        type: FreeSelect
        values: ["true", "false"]
        title: Only one pod
        description: "Refuse if two running pods match. Example: true, with role=primary."
        renderingOptions: { groupName: More, grouping: secondary }
      - name: workload
        type: String
        title: Workload
        description: "Act on this workload and ignore the node. The project must give this step a kubeconfig or a token. Example: prod/deployment/billing"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: timeout
        type: String
        title: Timeout
        description: "Seconds to wait for the cluster or a lock, never for the command. Blank means 600. Example: 1800"
        renderingOptions: { groupName: More, grouping: secondary }
      - name: print_data
        type: FreeSelect
        values: ["true", "false"]
        title: Print data
        description: "Print RUNDECK:DATA lines, for the key-value-data log filter. Example: true, so that a later step can read ${data.ran}."
        renderingOptions: { groupName: More, grouping: secondary }
      - { name: config_file, type: String, scope: Project, title: Kubeconfig }
      - { name: contexts, type: String, scope: Project, title: Context }
      - { name: url, type: String, scope: Project, title: Cluster URL }
      - { name: token_storage_path, type: String, scope: Project, title: Token in key storage, renderingOptions: { valueConversion: STORAGE_PATH_AUTOMATIC_READ, valueConversionFailure: remove } }
      - { name: token, type: String, scope: Project, title: Token, renderingOptions: { displayType: PASSWORD } }
      - { name: ssl_ca_cert, type: String, scope: Project, title: CA certificate }
      - { name: verify_ssl, type: String, scope: Project, title: Verify TLS }
      - { name: interpreter, type: String, scope: Project, title: Python }
      - { name: debug, type: Boolean, scope: Project, title: Debug }
      - { name: folder, type: String, scope: Project, title: Folder for fetched files }

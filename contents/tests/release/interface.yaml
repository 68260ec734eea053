# What commit 440631b offered. Later releases may only add to it.
providers:
  kubernetes-workloads:
    service: ResourceModelSource
    script: pods-resource-model.py
    settings: [config_file, contexts, url, token_storage_path, token, ssl_ca_cert, verify_ssl, namespace_filter,
      exclude_namespaces, namespace_selector, label_selector, field_selector, running, one_per_workload,
      main_container_only, set_executor, nodename_format, tags, mapping, attributes, annotations,
      node_details, emoticon, interpreter, timeout, use_cache, debug]
  kubernetes-workloads-executor:
    service: NodeExecutor
    script: pods-node-executor.py
    settings: [shell, forward_options, interpreter, debug, config_file, url, token_storage_path, token,
      ssl_ca_cert, verify_ssl, node_token]
  kubernetes-workloads-copier:
    service: FileCopier
    script: pods-copy-file.py
    settings: [shell, interpreter, debug, config_file, url, token_storage_path, token, ssl_ca_cert,
      verify_ssl, node_token]
  kubernetes-workloads-options:
    service: OptionValues
    script: workload-options.py
    settings: [attribute, annotations, node_details, config_file, contexts, namespace_filter, exclude_namespaces,
      namespace_selector, label_selector, field_selector, running, main_container_only, interpreter,
      timeout, use_cache, debug]
flags: [--annotations, --attributes, --config-file, --contexts, --debug, --emoticon, --env, --exclude-namespaces,
  --field-selector, --help, --interpreter, --label-selector, --main-container-only, --mapping, --namespace-filter,
  --namespace-selector, --node-details, --nodename-format, --one-per-workload, --output, --pods-file,
  --running, --set-executor, --ssl-ca-cert, --tags, --timeout, --token, --token-storage-path, --url,
  --use-cache, --verify-ssl, --version]

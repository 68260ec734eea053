import com.dtolabs.rundeck.core.common.*;
import com.dtolabs.rundeck.core.data.BaseDataContext;
import com.dtolabs.rundeck.core.dispatcher.ContextView;
import com.dtolabs.rundeck.core.dispatcher.DataContextUtils;
import com.dtolabs.rundeck.core.execution.*;
import com.dtolabs.rundeck.core.execution.service.ScriptOptionValues;
import com.dtolabs.rundeck.core.execution.workflow.*;
import com.dtolabs.rundeck.core.execution.workflow.steps.node.NodeStepExecutionItem;
import com.dtolabs.rundeck.core.execution.workflow.steps.node.impl.DefaultScriptFileNodeStepUtils;
import com.dtolabs.rundeck.core.plugins.*;
import com.dtolabs.rundeck.core.plugins.configuration.*;
import com.dtolabs.rundeck.core.resources.FileResourceModelSource;
import com.dtolabs.rundeck.core.storage.*;
import com.dtolabs.rundeck.core.storage.keys.*;
import com.dtolabs.rundeck.core.utils.NodeSet;
import com.dtolabs.rundeck.core.utils.OptsUtil;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.util.*;
import org.rundeck.app.spi.AppService;
import org.rundeck.app.spi.Services;
import org.rundeck.storage.api.Path;
import org.rundeck.storage.api.Resource;
import org.rundeck.storage.api.StorageException;
import org.rundeck.storage.data.DataUtil;
import org.rundeck.storage.data.MemoryTree;
import org.rundeck.storage.impl.ResourceBase;

/**
 * Wires up rundeck-core as a server does, and has it load the zip, list, filter and run steps.
 *
 * <p>The first line of stdin is a request in JSON, and the answer goes to BASE/answer.json.
 * A second line interrupts the running step, which is how Rundeck kills a job.
 */
public class Driver {
    static final String PROJECT = "test";
    static final ObjectMapper JSON = new ObjectMapper();

    final File base;
    final JsonNode request;
    final Framework framework;
    final PluginManagerService plugins;
    final StorageTree keys;
    final Map<String, Object> answer = new HashMap<>();

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        var driver = new Driver(new File(arguments[0]), JSON.readTree(input.readLine()));
        var main = Thread.currentThread();
        var killer = new Thread(() -> input.lines().findFirst().ifPresent(line -> main.interrupt()));
        killer.setDaemon(true);
        killer.start();
        switch (driver.request.get("do").asText()) {
            case "describe" -> driver.describe();
            case "options" -> driver.options();
            case "filters" -> driver.filters();
            default -> driver.run();
        }
        JSON.writeValue(new File(driver.base, "answer.json"), driver.answer);
    }

    Driver(File base, JsonNode request) {
        this.base = base;
        this.request = request;
        var registry = new BaseFrameworkExecutionServices();
        var providers = BaseFrameworkExecutionProviders.create(registry);
        var execution = new ExecutionServiceImpl();
        execution.setExecutionProviders(providers);
        var support = new ServiceSupport();
        support.setExecutionServices(registry);
        support.setExecutionProviders(providers);
        support.setExecutionService(execution);
        framework = FrameworkFactory.createForFilesystem(base.getPath(), support);
        registry.setFramework(framework);

        var libext = new File(base, "libext");
        var unpacked = new File(libext, "cache");
        var loaders = PluginManagerService.createProviderLoaderFileCache();
        var cache = new FilePluginCache(loaders);
        cache.addScanner(new ScriptPluginScanner(new PluginDirProvider() {
            public File getPluginDir() { return libext; }
            public void registerDirChangeEventListener(PluginDirChangeEventListener listener) {}
        }, unpacked, loaders));
        plugins = new PluginManagerService(libext, unpacked, cache);
        plugins.setServiceAliases(Map.of());
        registry.setService(PluginManagerService.SERVICE_NAME, plugins);

        keys = StorageUtil.asStorageTree(new KeyStore());
    }

    /** The request's keys. As in a server, one can be read many times, and a missing one is a StorageException. */
    class KeyStore extends MemoryTree<ResourceMeta> {
        @Override
        public Resource<ResourceMeta> getResource(Path path) {
            var secret = request.path("keys").get(path.getPath());
            if (secret == null) {
                throw StorageException.readException(path, "Not found");
            }
            return new ResourceBase<>(path, DataUtil.withText(secret.asText(), StorageUtil.factory()), false);
        }
    }

    void describe() throws Exception {
        var described = new ArrayList<Object>(List.of(
            framework.getResourceModelSourceService().providerOfType("kubernetes-workloads"),
            framework.getNodeExecutorService().providerOfType("kubernetes-workloads-executor"),
            framework.getFileCopierService().providerOfType("kubernetes-workloads-copier"),
            optionsProvider()));
        for (var step : List.of("run", "status", "mark", "rollout", "logs", "fetch")) {
            described.add(framework.getNodeStepExecutorService().providerOfType("kubernetes-workloads-" + step));
        }
        for (var provider : described) {
            var description = ((Describable) provider).getDescription();
            answer.put(description.getName(), description.getProperties().stream().map(Property::getName).toList());
        }
        answer.put("resources", plugins.getResourceLoader("ResourceModelSource", "kubernetes-workloads").listResources());
    }

    ScriptOptionValues optionsProvider() throws Exception {
        class Service implements PluggableService<ScriptOptionValues>, ScriptPluginProviderLoadable<ScriptOptionValues> {
            public String getName() { return "OptionValues"; }
            public ScriptOptionValues createScriptProviderInstance(ScriptPluginProvider provider) {
                return new ScriptOptionValues(provider, plugins);
            }
        }
        return plugins.loadProvider(new Service(), "kubernetes-workloads-options");
    }

    void options() throws Exception {
        var provider = optionsProvider();
        var resolver = PropertyResolverFactory.createFrameworkProjectRuntimeResolver(
            framework, PROJECT, Map.of(), "OptionValues", "kubernetes-workloads-options");
        var config = PluginAdapterUtility.mapDescribedProperties(resolver, provider.getDescription(), PropertyScope.Instance);
        answer.put("options", provider.getOptionValues(config).stream().map(option -> option.getValue()).toList());
    }

    INodeSet allNodes() throws Exception {
        if (request.path("stale").asBoolean()) {
            var saved = new File(base, "var/resourceModelSourceCache/" + PROJECT + "/1.source.xml");
            return FileResourceModelSource.parseFile(saved, framework, PROJECT);
        }
        var services = new Services() {
            public boolean hasService(Class<? extends AppService> type) { return type == KeyStorageTree.class; }
            public <T extends AppService> T getService(Class<T> type) { return type.cast(KeyStorageUtil.keyStorageWrapper(keys)); }
        };
        var sources = framework.getResourceModelSourceService();
        var nodes = new ProjectNodeSupport(
            framework.getProjectManager().loadProjectConfig(PROJECT),
            framework.getResourceFormatGeneratorService(),
            sources,
            (project, source) -> () -> {
                try {
                    return sources.getCloseableSourceForConfiguration(source.getType(), source.getProperties(), services);
                } catch (Exception error) {
                    throw new IllegalStateException(error);
                }
            });
        var found = nodes.getNodeSet();
        answer.put("errors", nodes.getResourceModelSourceExceptions().stream().map(Throwable::getMessage).toList());
        return found;
    }

    /** The names that each filter selects, or null where Rundeck fails on it. */
    void filters() throws Exception {
        var nodes = allNodes();
        var selected = new ArrayList<Object>();
        for (var filter : request.get("filters")) {
            try {
                selected.add(NodeFilter.filterNodes(NodeSet.fromFilter(filter.asText()), nodes).getNodeNames());
            } catch (IllegalArgumentException badPattern) {
                selected.add(null);
            }
        }
        answer.put("selected", selected);
    }

    void run() throws Exception {
        Map<String, String> options = JSON.convertValue(request.get("options"), Map.class);
        var execution = request.get("execution").asText();
        var job = Map.of(
            "execid", execution, "retryInitialExecId", "0", "project", PROJECT, "username", "operator",
            "executionUuid", UUID.randomUUID().toString(),
            "serverUrl", "http://rundeck.test/", "url", "http://rundeck.test/execution/" + execution);
        var data = new BaseDataContext(new HashMap<>(Map.of("option", options, "job", job)));
        var filter = DataContextUtils.replaceDataReferencesInString(request.get("filter").asText(), data);
        var nodes = NodeFilter.filterNodes(NodeSet.fromFilter(filter), allNodes());
        var listener = new WorkflowExecutionListenerImpl(null, new ExecutionLogger() {
            public void log(int level, String message) {}
            public void log(int level, String message, Map details) {}
            public void event(String type, String message, Map details) {}
        });
        var context = ExecutionContextImpl.builder()
            .framework(framework).frameworkProject(PROJECT).storageTree(keys).nodes(nodes)
            .executionListener(listener).executionLogger(listener)
            .dataContext(data).sharedDataContext(WFSharedContext.with(ContextView.global(), data))
            .build();

        var attributes = new TreeMap<String, Object>();
        var failures = new TreeMap<String, String>();
        for (var node : nodes.getNodes()) {
            attributes.put(node.getNodename(), node.getAttributes());
            var onNode = ExecutionContextImpl.builder(context).singleNodeContext(node, true).build();
            for (var step : request.path("steps")) {
                var failure = failureOf(step, onNode, node);
                if (failure != null) {
                    // The examples' handlers only clear up, so the step stays failed.
                    for (var handler : step.path("errorhandler")) {
                        failureOf(handler, onNode, node);
                    }
                    failures.put(node.getNodename(), failure);
                    break;
                }
            }
        }
        answer.put("nodes", attributes);
        answer.put("failures", failures);
    }

    /** A plugin's step, as a server makes it from a job's definition. */
    record PluginStep(String getNodeStepType, Map<String, Object> getStepConfiguration)
        implements NodeStepExecutionItem, ConfiguredStepExecutionItem {
        public String getType() { return "NodeDispatch"; }
        public String getLabel() { return null; }
    }

    String failureOf(JsonNode step, ExecutionContextImpl context, INodeEntry node) {
        var service = framework.getExecutionService();
        try {
            if (step.has("type")) {
                var item = new PluginStep(step.get("type").asText(), JSON.convertValue(step.get("configuration"), Map.class));
                // A server checks the values before it expands them, and then finds no provider.
                var provider = (Describable) framework.getNodeStepExecutorService().providerOfType(item.getNodeStepType());
                var resolver = PropertyResolverFactory.createInstanceResolver(item.getStepConfiguration());
                var report = Validator.validate(resolver, provider.getDescription(), PropertyScope.InstanceOnly, PropertyScope.Project);
                if (!report.isValid()) {
                    return "provider not found: " + report;
                }
                var result = service.executeNodeStep(context, item, node);
                return result.isSuccess() ? null : result.getFailureMessage();
            }
            if (step.has("copy")) {
                var file = DataContextUtils.replaceDataReferencesInString(step.get("copy").asText(), context.getDataContext());
                service.fileCopyFile(context, new File(file), node, step.get("to").asText());
                return null;
            }
            var result = step.has("exec")
                ? service.executeCommand(context, OptsUtil.burst(step.get("exec").asText()), node)
                : new DefaultScriptFileNodeStepUtils().executeScriptFile(
                    context, node, step.get("script").asText(), null, null, null, null, null, false, service, true);
            return result.isSuccess() ? null : result.getFailureMessage();
        } catch (Exception error) {
            return error.toString();
        }
    }
}

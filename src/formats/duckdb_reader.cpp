#include "formats/duckdb_reader.hpp"

#include "duckdb/catalog/catalog.hpp"
#include "duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp"
#include "duckdb/common/multi_file/multi_file_reader.hpp"
#include "duckdb/execution/execution_context.hpp"
#include "duckdb/parallel/thread_context.hpp"
#include "duckdb/parser/tableref/table_function_ref.hpp"

namespace keyjoin {

namespace {
struct LiteralPaths : MultiFileReader {
	vector<string> ParsePaths(const Value &input) override {
		vector<string> paths;
		for (auto &path : ListValue::GetChildren(input)) {
			paths.push_back(StringValue::Get(path));
		}
		return paths;
	}
	shared_ptr<MultiFileList> CreateFileList(ClientContext &, const vector<string> &paths,
	                                         const FileGlobInput &) override {
		return make_shared_ptr<SimpleMultiFileList>(vector<OpenFileInfo>(paths.begin(), paths.end()));
	}
};
} // namespace

struct DuckDBReader::Scan {
	explicit Scan(ClientContext &context) : thread(context), execution(context, thread, nullptr) {
	}

	ThreadContext thread;
	ExecutionContext execution;
	unique_ptr<GlobalTableFunctionState> global_state;
	unique_ptr<LocalTableFunctionState> local_state;
	DataChunk chunk;
	bool has_ended = false;
};

DuckDBReader::DuckDBReader(ClientContext &context, const string &function_name, const vector<string> &paths,
                           named_parameter_map_t parameters)
    : context(context),
      function(Catalog::GetEntry<TableFunctionCatalogEntry>(context, SYSTEM_CATALOG, DEFAULT_SCHEMA, function_name)
                   .functions.GetFunctionByOffset(0)) {
	function.get_multi_file_reader = [](const TableFunction &) -> unique_ptr<MultiFileReader> {
		return make_uniq<LiteralPaths>();
	};
	parameters["hive_partitioning"] = Value::BOOLEAN(false);
	// As BLOBs, because a file's name need not be UTF-8.
	vector<Value> raw_paths;
	std::ranges::transform(paths, std::back_inserter(raw_paths), Value::BLOB_RAW);
	vector<Value> arguments {Value::LIST(LogicalType::BLOB, raw_paths)};
	vector<LogicalType> types;
	vector<string> names;
	const TableFunctionRef unused_reference;
	TableFunctionBindInput input(arguments, parameters, types, names, function.function_info.get(), nullptr, function,
	                             unused_reference);
	bind_data = function.bind(context, input, types, names);
	for (idx_t i = 0; i < types.size(); i++) {
		schema.emplace_back(names[i], types[i]);
	}
}

DuckDBReader::~DuckDBReader() = default;

void DuckDBReader::Start(const vector<column_t> &columns) {
	scan = make_uniq<Scan>(context);
	TableFunctionInitInput input(bind_data.get(), columns, {}, nullptr);
	scan->global_state = function.init_global(context, input);
	scan->local_state = function.init_local(scan->execution, input, scan->global_state.get());
	vector<LogicalType> types;
	for (auto column : columns) {
		types.push_back(schema[column].second);
	}
	scan->chunk.Initialize(context, types);
}

optional_ptr<DataChunk> DuckDBReader::Next() {
	scan->chunk.Reset();
	while (scan->chunk.size() == 0 && !scan->has_ended) {
		TableFunctionInput input(bind_data.get(), scan->local_state.get(), scan->global_state.get());
		input.async_result = AsyncResultType::IMPLICIT;
		function.function(context, input, scan->chunk);
		const auto result = input.async_result.GetResultType();
		scan->has_ended =
		    result == AsyncResultType::FINISHED || (result == AsyncResultType::IMPLICIT && scan->chunk.size() == 0);
	}
	return scan->chunk.size() > 0 ? &scan->chunk : nullptr;
}

} // namespace keyjoin

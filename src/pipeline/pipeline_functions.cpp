#include "pipeline/pipeline_functions.hpp"

#include "duckdb/main/extension/extension_loader.hpp"
#include "pipeline/runtime/pipeline_status.hpp"
#include "sql/rows_function.hpp"

namespace keyjoin {

static Value TextOrNull(const string &text) {
	return text.empty() ? Value(LogicalType::VARCHAR) : Value(text);
}

static Value Count(idx_t count) {
	return Value::BIGINT(static_cast<int64_t>(count));
}

static child_list_t<Value> DescribePipeline(const PipelineStatus &status) {
	vector<Value> metric_names;
	vector<Value> metric_values;
	for (auto &[name, value] : status.metrics) {
		metric_names.emplace_back(name);
		metric_values.push_back(Value::BIGINT(value));
	}
	const auto match_rate = status.MatchRate();
	child_list_t<Value> fields {
	    {"name", status.name},
	    {"state", StateName(status.state)},
	    {"last_batch", Count(status.last_batch.number)},
	    {"batches", Count(status.batches)},
	    {"input_rows", Count(status.input_rows)},
	    {"output_rows", Count(status.output_rows)},
	    {"rows_per_second", Value::DOUBLE(RowsPerSecond(status.input_rows, status.busy_time))},
	    {"match_rate", match_rate ? Value::DOUBLE(*match_rate) : Value(LogicalType::DOUBLE)},
	    {"backlog", Count(status.backlog)},
	    {"failed_attempts", Count(status.failed_attempts)},
	    {"last_error", TextOrNull(status.last_error.RawMessage())},
	    {"missed_keys", TextOrNull(MissedKeys::Describe(status.missed_keys))},
	    {"source", StringUtil::Join(status.sources, ", ")},
	    {"sink", status.sink},
	    {"checkpoint", TextOrNull(status.checkpoint)},
	    {"metrics", Value::MAP(LogicalType::VARCHAR, LogicalType::BIGINT, metric_names, metric_values)},
	    {"stalled_seconds", Value::BIGINT(status.stalled_for / 1s)}};
	for (auto &[name, value] : status.query_state.value_or(StateProgress()).Fields()) {
		fields.emplace_back(name, status.query_state ? value : Value(value.type()));
	}
	return fields;
}

static ValueRows ListPipelines(ClientContext &context, const vector<Value> &) {
	ValueRows rows;
	for (auto &pipeline : PipelineRegistry::Of(context).All()) {
		auto &row = rows.emplace_back();
		for (auto &[name, value] : DescribePipeline(pipeline->Status())) {
			row.push_back(value);
		}
	}
	return rows;
}

static ValueRows AwaitPipeline(ClientContext &context, const vector<Value> &arguments) {
	const auto status = PipelineRegistry::Of(context).Find(arguments[0].ToString())->Await(Cancellation(context));
	if (status.state == PipelineState::FAILED) {
		status.last_error.Throw();
	}
	return {};
}

static ValueRows StopPipeline(ClientContext &context, const vector<Value> &arguments) {
	const auto pipeline = PipelineRegistry::Of(context).Find(arguments[0].ToString());
	pipeline->RequestStop();
	pipeline->Await(Cancellation(context));
	return {};
}

void RegisterPipelineFunctions(ExtensionLoader &loader) {
	child_list_t<LogicalType> columns;
	for (auto &[name, value] : DescribePipeline({})) {
		columns.emplace_back(name, value.type());
	}
	loader.RegisterFunction(RowsFunction("keyjoin_pipelines", {}, columns, ListPipelines));
	const child_list_t<LogicalType> no_result {{"Success", LogicalType::BOOLEAN}};
	loader.RegisterFunction(RowsFunction("await_pipeline", {LogicalType::VARCHAR}, no_result, AwaitPipeline));
	loader.RegisterFunction(RowsFunction("stop_pipeline", {LogicalType::VARCHAR}, no_result, StopPipeline));
	MissedKeys::RegisterSetting(loader);
}

} // namespace keyjoin

#include "stream/pipeline_query.hpp"

#include "common/error.hpp"
#include "common/hint_comments.hpp"
#include "common/missed_keys.hpp"
#include "common/pipeline_objects.hpp"
#include "common/run_statement.hpp"
#include "common/text.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/main/client_data.hpp"

namespace keyjoin {

static void InheritSession(ClientContext &creator, ClientContext &pipeline) {
	auto &config = ClientConfig::GetConfig(pipeline);
	config.user_settings = ClientConfig::GetConfig(creator).user_settings;
	config.user_variables = ClientConfig::GetConfig(creator).user_variables;
	ClientData::Get(pipeline).temporary_objects = ClientData::Get(creator).temporary_objects;
	pipeline.RunFunctionInTransaction([&] {
		ClientData::Get(pipeline).catalog_search_path->Set(ClientData::Get(creator).catalog_search_path->GetSetPaths(),
		                                                   CatalogSetPathType::SET_DIRECTLY);
	});
}

static unique_ptr<PreparedStatement> PrepareOrThrow(Connection &connection, const string &sql) {
	auto statement = ParseStatement(*connection.context, sql);
	auto prepared = connection.Prepare(std::move(statement));
	if (prepared->HasError()) {
		// Without its position, which is not one in the statement that the caller ran.
		auto &error = prepared->GetErrorObject();
		auto extra_info = error.ExtraInfo();
		extra_info.erase("position");
		throw Exception(extra_info, error.Type(), error.RawMessage());
	}
	return prepared;
}

PipelineQuery::PipelineQuery(ClientContext &creator, const PipelineDefinition &definition)
    : name(definition.name), connection(*creator.db), batch_context(BatchContext::Install(*connection.context, name)) {
	InheritSession(creator, *connection.context);
	auto options = definition.EvaluateOptions(creator);
	TakeSettings(options);
	const auto query = Bind(HintCommentsToMarkers(creator, definition.query));
	connection.context->RunFunctionInTransaction(
	    [&] { sink = CreateSink(*connection.context, definition.target, options, query); });
	options.RejectUnknown();
	if (settings.checkpoint.empty()) {
		settings.checkpoint = sink->default_checkpoint;
	}
	if (settings.checkpoint.empty() && (sink->CommitsItself() || !settings.dead_letter.empty())) {
		options.RejectMissing("checkpoint");
	}
	PrepareOrThrow(connection, sink->Statement(1));
	for (auto &source : batch_context.ScannedSources()) {
		if (source->sets_bad_records_aside && settings.dead_letter.empty()) {
			options.RejectMissing("dead_letter");
		}
		if (batch_context.inputs.emplace(source->endpoint, nullptr).second) {
			sources.push_back(source);
		}
		if (std::ranges::any_of(sources, [&](auto &other) {
			    return other->endpoint == source->endpoint && other->cursor_options != source->cursor_options;
		    })) {
			throw NamedError("INVALID_PIPELINE.CONFLICTING_STREAMS", {name, source->endpoint.ToString()});
		}
	}
	CheckEndpoints();
}

SinkQuery PipelineQuery::Bind(const string &sql) {
	if (ParseStatement(*connection.context, sql)->type != StatementType::SELECT_STATEMENT) {
		throw NamedError("INVALID_PIPELINE.SYNTAX", {"a SELECT", Excerpt(sql)});
	}
	const auto prepared = PrepareOrThrow(connection, sql);
	if (!prepared->named_param_map.empty()) {
		throw NamedError("INVALID_PIPELINE.SYNTAX",
		                 {"a query without parameters", "$" + prepared->named_param_map.begin()->first});
	}
	auto names = prepared->GetNames();
	QueryResult::DeduplicateColumns(names);
	SinkQuery query;
	for (idx_t i = 0; i < names.size(); i++) {
		query.columns.emplace_back(names[i], prepared->GetTypes()[i]);
	}
	query.from_sql = "(" + sql + "\n) AS query(" + JoinWith(names, ", ", QuoteIdentifier) + ")";
	return query;
}

void PipelineQuery::TakeSettings(Options &options) {
	const auto trigger = options.TakeText("trigger").value_or("0");
	const auto interval = ParseDuration(trigger);
	settings.stops_when_caught_up = StringUtil::CIEquals(trigger, "available_now");
	if (!interval && !settings.stops_when_caught_up) {
		options.RejectValue("trigger", trigger, "'available_now', or an interval such as '5s'");
	}
	settings.interval = interval.value_or(0s);
	const auto on_failure = options.TakeChoice("on_failure", {"retry", "stop"});
	settings.retries_failed_batches = on_failure ? *on_failure == "retry" : !settings.stops_when_caught_up;
	for (auto [option, folder] :
	     {pair {"checkpoint", &settings.checkpoint}, pair {"dead_letter", &settings.dead_letter}}) {
		if (auto location = options.TakeText(option)) {
			*folder = LocalFolder(*connection.context, option, *location);
		}
	}
}

void PipelineQuery::CheckEndpoints() const {
	const vector<pair<string, string>> folders {{"sink", sink->endpoint.location},
	                                            {"checkpoint", settings.checkpoint.string()},
	                                            {"dead_letter", settings.dead_letter.string()}};
	for (auto first = folders.begin(); first != folders.end(); first++) {
		for (auto second = first + 1; second != folders.end(); second++) {
			if (!first->second.empty() && first->second == second->second) {
				throw NamedError("INVALID_PIPELINE.SHARED_FOLDER", {name, first->first, second->first});
			}
		}
	}
	const Endpoint dead_letter {"folder", (settings.dead_letter / "part-0.json").string()};
	for (auto &source : sources) {
		if (source->WouldRead(sink->example_output) ||
		    (!settings.dead_letter.empty() && source->WouldRead(dead_letter))) {
			throw NamedError("INVALID_PIPELINE.READS_OWN_OUTPUT", {name, source->endpoint.ToString()});
		}
	}
}

unique_ptr<Connection> PipelineQuery::OpenBatchConnection() const {
	auto opened = make_uniq<Connection>(*connection.context->db);
	InheritSession(*connection.context, *opened->context);
	MissedKeys::Share(*connection.context, *opened->context);
	PipelineObjects::Share(*connection.context, *opened->context);
	BatchContext::Install(*opened->context, name).bound_sources = batch_context.bound_sources;
	return opened;
}

string PipelineQuery::Explain() {
	const auto result =
	    RunStatement(connection, ParseStatement(*connection.context, "EXPLAIN " + sink->Statement(1)), Cancellation());
	string plans;
	for (auto &row : *result) {
		plans += row.GetValue<string>(1);
	}
	return plans;
}

} // namespace keyjoin

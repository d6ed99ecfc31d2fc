#pragma once

#include "contracts/source.hpp"
#include "duckdb/main/client_context_state.hpp"
#include "pipeline/state/stateful_step.hpp"

#include <set>

namespace keyjoin {

//! For each of the pipeline's endpoints. Null where the micro-batch has no input from it.
using BatchInput = std::map<Endpoint, shared_ptr<StreamBatch>>;

class DeadLetters;
struct ScannedTimes;

//! What a connection is to plan and run next, where the query has state. See state/stateful_step.hpp.
struct StageChoice {
	//! The stage that feeds this step. Nothing for the last stage, which is all there is of a query without state.
	optional<idx_t> before_step;
	//! The statement is a step's own SELECT, and not the query.
	bool is_own_sql = false;
	//! What `keyjoin_stage_rows()` is bound to give, and what it gives.
	vector<LogicalType> types;
	shared_ptr<ColumnDataCollection> rows;
	//! One thread reads them, so that an aggregate such as `list` sees them as they came.
	bool is_in_order = false;
};

struct LimitProgress {
	idx_t limit;
	//! Whether nothing more can reach the sink once it is used up.
	bool ends_pipeline;
	//! In all batches so far, and the running one.
	shared_ptr<atomic<idx_t>> used;

	idx_t Remaining() const {
		return limit - std::min<idx_t>(limit, *used);
	}
};

//! State of each of a pipeline's connections. Through it the runner, the planner and the stream scans of one
//! micro-batch tell each other what to read and what happened. The query is planned anew for each batch.
class BatchContext : public ClientContextState {
public:
	static BatchContext &Install(ClientContext &context, const string &pipeline_name);
	//! Null for every other connection.
	static optional_ptr<BatchContext> Of(ClientContext &context);

	// For the planner.
	void StartPlanning();
	void AddScannedSource(const shared_ptr<StreamSource> &source);
	//! The query's LIMITs are told apart by the order of these calls.
	LimitProgress &AddLimit(idx_t limit, bool ends_pipeline);

	// For the scans, from any thread.
	bool IsScannedTwice(const Endpoint &endpoint) const;

	// For the runner.
	//! Frees what the last attempt has left here.
	void ForgetBatch();
	const vector<shared_ptr<StreamSource>> &ScannedSources() const {
		return scanned_sources;
	}
	vector<idx_t> LimitsUsed() const;
	//! Whether the committed batches have used up a LIMIT, so that the query can give no more rows.
	bool IsLimitReached() const;

	string pipeline_name;
	//! By the text of the call, so that a source is bound once and its columns never change.
	std::map<string, shared_ptr<StreamSource>> bound_sources;
	//! The first arguments of the query's other table functions, which are mostly paths and globs.
	std::set<string> static_locations;
	BatchInput inputs;
	//! An earlier batch has yet to be committed.
	bool runs_ahead = false;
	//! Those of the running attempt.
	shared_ptr<DeadLetters> dead_letters;
	//! Whether the pipeline has a place for dead letters.
	bool keeps_dead_letters = false;
	bool has_lookups = false;
	//! Whether one of its joins has `on_key_error = 'dead_letter'`.
	bool sets_key_errors_aside = false;
	vector<idx_t> committed_limits_used;

	bool has_dedup_within = false;
	//! The planner finds them, and from then on checks that the query still has them.
	optional<vector<StatefulStep>> steps;
	//! The planner sets it; see `StateSnapshot::event_times`.
	string event_times;
	StageChoice stage;
	//! That of the running attempt. Null if the query has no state.
	shared_ptr<ScannedTimes> scanned_times;

private:
	vector<shared_ptr<StreamSource>> scanned_sources;
	vector<LimitProgress> limits;
};

} // namespace keyjoin

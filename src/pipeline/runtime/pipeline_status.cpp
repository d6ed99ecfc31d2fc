#include "pipeline/runtime/pipeline_status.hpp"

#include "base/database_state.hpp"
#include "base/error.hpp"
#include "base/warning.hpp"
#include "io/retry.hpp"

#include <array>

namespace keyjoin {

const char *StateName(PipelineState state) {
	static constexpr std::array NAMES {"running", "retrying", "finished", "stopped", "failed", "standby"};
	return NAMES.at(static_cast<idx_t>(state));
}

optional<double> PipelineStatus::MatchRate() const {
	const auto looked_up = static_cast<double>(MetricOrZero(metrics, "lookup.input_rows"));
	return looked_up == 0 ? std::nullopt
	                      : optional(static_cast<double>(MetricOrZero(metrics, "lookup.matched_rows")) / looked_up);
}

PipelineHandle::PipelineHandle(PipelineStatus status) : status(std::move(status)) {
}

PipelineStatus PipelineHandle::Status() const {
	const lock_guard<mutex> guard(lock);
	return status;
}

void PipelineHandle::RequestStop() {
	stop.Cancel();
}

void PipelineHandle::Abandon() {
	stop.Cancel();
	abandon.Cancel();
}

PipelineStatus PipelineHandle::Await(const Cancellation &waiter) const {
	unique_lock<mutex> guard(lock);
	while (status.IsActive()) {
		waiter.Check();
		updated.wait_for(guard, 100ms);
	}
	return status;
}

void PipelineHandle::Update(const PipelineStatus &current) {
	const lock_guard<mutex> guard(lock);
	const bool is_same_wait = current.IsActive() && current.last_batch.number == status.last_batch.number;
	const auto stalled_for = is_same_wait ? status.stalled_for : 0s;
	status = current;
	status.stalled_for = stalled_for;
	updated.notify_all();
}

void PipelineHandle::NoteWait(idx_t last_batch, Duration stalled_for, optional<idx_t> backlog) {
	const lock_guard<mutex> guard(lock);
	if (status.last_batch.number == last_batch) {
		status.stalled_for = stalled_for;
		status.backlog = backlog.value_or(status.backlog);
	}
}

PipelineRegistry &PipelineRegistry::Of(ClientContext &context) {
	return DatabaseState<PipelineRegistry>(*context.db);
}

void PipelineRegistry::CheckNameIsFree(const string &name) const {
	const lock_guard guard(lock);
	auto found = by_lowercase_name.find(StringUtil::Lower(name));
	if (found != by_lowercase_name.end() && found->second->Status().IsActive()) {
		throw NamedError("INVALID_PIPELINE.ALREADY_RUNNING", {name});
	}
}

shared_ptr<PipelineHandle> PipelineRegistry::Add(PipelineStatus status) {
	const lock_guard guard(lock);
	CheckNameIsFree(status.name);
	auto &entry = by_lowercase_name[StringUtil::Lower(status.name)];
	return entry = make_shared_ptr<PipelineHandle>(std::move(status));
}

shared_ptr<PipelineHandle> PipelineRegistry::Find(const string &name) const {
	const lock_guard guard(lock);
	auto found = by_lowercase_name.find(StringUtil::Lower(name));
	if (found == by_lowercase_name.end()) {
		throw NamedError("INVALID_PIPELINE.UNKNOWN", {name});
	}
	return found->second;
}

vector<shared_ptr<PipelineHandle>> PipelineRegistry::All() const {
	const lock_guard guard(lock);
	vector<shared_ptr<PipelineHandle>> handles;
	for (auto &[name, handle] : by_lowercase_name) {
		handles.push_back(handle);
	}
	return handles;
}

void PipelineRegistry::WaitOutOutage(ClientContext &context, const Cancellation &cancellation,
                                     const std::function<void()> &start) {
	const auto end_wait = [](atomic<idx_t> *count) {
		--*count;
	};
	std::unique_ptr<atomic<idx_t>, decltype(end_wait)> waiting;
	Retry(RetryPolicy::UntilOutageEnds(), cancellation, start, [&](const std::exception &error) {
		waiting_starts++;
		waiting.reset(&waiting_starts);
		WarnOnce(context, "waiting to start: " + ErrorData(error).RawMessage());
		return true;
	});
}

void PipelineRegistry::SetListener(Listener listener_p) {
	const lock_guard<mutex> guard(listener_lock);
	listener = std::move(listener_p);
}

void PipelineRegistry::Notify(PipelineEvent event, const PipelineStatus &status) {
	const lock_guard<mutex> guard(listener_lock);
	if (listener) {
		listener(event, status);
	}
}

} // namespace keyjoin

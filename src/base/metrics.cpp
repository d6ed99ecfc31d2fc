#include "base/metrics.hpp"

#include "duckdb/main/client_context_state.hpp"

namespace keyjoin {

Metrics::Metrics(shared_ptr<Metrics> parent) : parent(std::move(parent)) {
}

void Metrics::Add(string_view name, idx_t amount) {
	for (auto *metrics = this; metrics; metrics = metrics->parent.get()) {
		const lock_guard<mutex> guard(metrics->lock);
		auto counter = metrics->values.find(name);
		if (counter == metrics->values.end()) {
			counter = metrics->values.emplace(name, 0).first;
		}
		counter->second += static_cast<int64_t>(amount);
	}
}

void Metrics::Add(const MetricValues &others) {
	for (auto &[name, amount] : others) {
		Add(name, static_cast<idx_t>(amount));
	}
}

MetricValues Metrics::Values() const {
	const lock_guard<mutex> guard(lock);
	return values;
}

void AddMetrics(MetricValues &totals, const MetricValues &added) {
	for (auto &[name, value] : added) {
		totals[name] += value;
	}
}

int64_t MetricOrZero(const MetricValues &values, string_view name) {
	auto found = values.find(name);
	return found == values.end() ? 0 : found->second;
}

namespace {
struct StatementMetrics : ClientContextState {
	static shared_ptr<StatementMetrics> Of(ClientContext &context) {
		return context.registered_state->GetOrCreate<StatementMetrics>("keyjoin.metrics");
	}

	void QueryEnd() override {
		if (!std::exchange(previous_was_read, false)) {
			previous = current;
		}
		current = make_shared_ptr<Metrics>();
	}

	shared_ptr<Metrics> current = make_shared_ptr<Metrics>();
	shared_ptr<Metrics> previous = make_shared_ptr<Metrics>();
	bool previous_was_read = false;
};
} // namespace

shared_ptr<Metrics> Metrics::OfCurrentStatement(ClientContext &context) {
	return StatementMetrics::Of(context)->current;
}

MetricValues Metrics::OfPreviousStatement(ClientContext &context) {
	auto state = StatementMetrics::Of(context);
	state->previous_was_read = true;
	return state->previous->Values();
}

double RowsPerSecond(idx_t rows, Duration busy_time) {
	return busy_time <= 0s ? 0 : static_cast<double>(rows) * 1e6 / static_cast<double>(busy_time / 1us);
}

} // namespace keyjoin

#pragma once

#include "base/duckdb.hpp"

#include <map>

namespace keyjoin {

using MetricValues = std::map<string, int64_t, std::less<>>;

//! Named counters, safe to use from any thread. What is added here is added to the parent too.
class Metrics {
public:
	explicit Metrics(shared_ptr<Metrics> parent = nullptr);

	void Add(string_view name, idx_t amount);
	void Add(const MetricValues &others);
	MetricValues Values() const;

	//! The counters of the statement that this connection is running.
	static shared_ptr<Metrics> OfCurrentStatement(ClientContext &context);
	//! The counters of the connection's last finished statement, not counting statements that call this.
	static MetricValues OfPreviousStatement(ClientContext &context);

private:
	const shared_ptr<Metrics> parent;
	mutable mutex lock;
	MetricValues values;
};

void AddMetrics(MetricValues &totals, const MetricValues &added);
int64_t MetricOrZero(const MetricValues &values, string_view name);
//! Zero if no time has passed.
double RowsPerSecond(idx_t rows, Duration busy_time);

} // namespace keyjoin

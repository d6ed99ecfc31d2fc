#pragma once

#include "planner/plan_tools.hpp"

namespace keyjoin {

//! An aggregate in an IN subquery, some of whose groups matter only where they equal the outer query's values.
struct KeyedAggregate {
	reference<LogicalAggregate> aggregate;
	//! By position among the aggregate's groups, and among the IN's conditions.
	std::map<idx_t, idx_t> conditions_by_group;
};

using AggregatesByMark = unordered_map<idx_t, vector<KeyedAggregate>>;

inline bool IsUncorrelatedMarkJoin(const LogicalOperator &op) {
	return op.type == LogicalOperatorType::LOGICAL_COMPARISON_JOIN && JoinTypeOf(op) == JoinType::MARK;
}

//! Aggregates only the keys that the outer query has. DuckDB then filters the scan by their range and a Bloom filter.
//!
//!   FILTER o.x = 1 AND mark                CTE outer: FILTER o.x = 1
//!     MARK_JOIN o.k = k                                 o
//!       o                          =>        FILTER mark
//!       AGGREGATE BY k                         MARK_JOIN outer.k = k
//!         t                                      outer
//!                                                AGGREGATE BY k
//!                                                  SEMI_JOIN k = outer.k
//!                                                    t
//!                                                    outer
//!
//! Only for an IN that is a whole term of WHERE: elsewhere a NULL key tells an empty subquery from one without a match.
//! And only where DuckDB expects the outer query to have at most a tenth of the table's rows.
void PushOuterKeys(Optimizer &optimizer, PlanPtr &plan, const AggregatesByMark &aggregates);

} // namespace keyjoin

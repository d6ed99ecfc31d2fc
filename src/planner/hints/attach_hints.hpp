#pragma once

#include "planner/hints/hint_marker.hpp"

namespace keyjoin {

//! The strategy hints that come out on top of `op`, on their way to the nearest join. The first one wins.
//!
//! As in Spark, a hint rises through operators with one child, through the left side of INTERSECT and EXCEPT, and past
//! the joins that DuckDB makes of subqueries in WHERE or SELECT. It does not leave a CTE.
vector<const RelationHint *> HintsRisingFrom(LogicalOperator &op, const vector<RelationHint> &hints);

struct HintedJoin {
	//! A table of each side. DuckDB's filter pushdown rebuilds joins, and these find this one again.
	std::array<idx_t, 2> tables;
	SideHints hints;
};

//! Gives each strategy hint to its join, and warns of those that lose or have none. It runs after binding.
//! The result travels to the optimizer inside the plan, as a filter on TRUE above each hinted join.
void AttachStrategyHints(ClientContext &context, PlanPtr &plan, const vector<RelationHint> &hints);

//! Null unless the expression is such a TRUE.
optional_ptr<const HintedJoin> CarriedJoin(const Expression &expression);

} // namespace keyjoin

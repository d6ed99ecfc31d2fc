#pragma once

#include "planner/hints/join_strategy.hpp"
#include "planner/plan_tools.hpp"

namespace keyjoin {

//! A hinted join after DuckDB's rules, with the side to build on as its second child.
//! Its conditions are the keys, and its predicate is the rest.
class LogicalRestoredJoin : public LogicalComparisonJoin {
public:
	LogicalRestoredJoin(JoinType type, StrategyHint hint) : LogicalComparisonJoin(type), hint(std::move(hint)) {
	}

	//! DuckDB's own is the fastest, and filters the probe side's scan. But it has no residual.
	bool UsesDuckdbHashJoin() const {
		return join_type == JoinType::MARK || join_type == JoinType::SINGLE ||
		       (hint.strategy == JoinStrategy::BROADCAST && !conditions.empty() && !predicate);
	}

	const StrategyHint hint;
};

//! Turns what `PinHintedJoins` left into joins again. Where both sides are hinted, it builds on the smaller one.
void RestoreHintedJoins(ClientContext &context, PlanPtr &plan);

} // namespace keyjoin

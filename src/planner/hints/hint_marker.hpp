#pragma once

#include "planner/hints/hint_parser.hpp"
#include "planner/hints/join_strategy.hpp"
#include "planner/plan_tools.hpp"

namespace keyjoin {

//! A hint on one relation of a FROM clause.
struct RelationHint {
	//! EXTERNAL_LOOKUP, or a join strategy.
	string hint;
	//! As the hint names it.
	string relation;
	//! Of the relation's top operator.
	idx_t table_index;
	vector<pair<string, Value>> options;
	//! Nothing for EXTERNAL_LOOKUP.
	optional<StrategyHint> strategy;
};

//! The marker function, `keyjoin_apply_hints(sql)`, and the setting `disable_hints`.
void RegisterHintMarker(ExtensionLoader &loader);

//! Removes the markers from a bound plan, and returns what they say.
//! An unknown relation is an error for EXTERNAL_LOOKUP, and a warning for Spark's hints, as it is in Spark.
vector<RelationHint> TakeHints(ClientContext &context, LogicalOperator &plan);

} // namespace keyjoin

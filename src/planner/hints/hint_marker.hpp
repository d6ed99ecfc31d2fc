#pragma once

#include "planner/plan_tools.hpp"

namespace keyjoin {

inline constexpr const char *EXTERNAL_LOOKUP_HINT = "EXTERNAL_LOOKUP";

//! A hint on one relation of a FROM clause.
struct RelationHint {
	//! EXTERNAL_LOOKUP, or a join strategy.
	string hint;
	//! As the hint names it.
	string relation;
	//! Of the relation's top operator.
	idx_t table_index;
	vector<pair<string, Value>> options;
};

//! The marker function, `keyjoin_apply_hints(sql)`, and the setting `disable_hints`.
void RegisterHintMarker(ExtensionLoader &loader);

//! Removes the markers from a bound plan, and returns what they say.
//! An unknown relation is an error for EXTERNAL_LOOKUP, and a warning for Spark's hints, as it is in Spark.
vector<RelationHint> TakeHints(ClientContext &context, LogicalOperator &plan);

} // namespace keyjoin

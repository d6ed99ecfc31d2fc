#pragma once

#include "planner/lookup/logical_lookup_join.hpp"

namespace keyjoin {

//! Sorts a join's conditions, offers its keys, columns and filters to the connector, and builds the prepared join.
//! The result has no child yet, and takes the join's expressions.
PlanPtr NegotiateLookupJoin(ClientContext &context, LogicalLookupJoin &join, optional<idx_t> rows_wanted);

} // namespace keyjoin

#pragma once

#include "planner/plan_tools.hpp"

namespace keyjoin {

//! Negotiates each LogicalLookupJoin with its connector, and replaces it with a LogicalPreparedLookupJoin.
//!
//!   LOOKUP_JOIN LEFT products                        PREPARED_LOOKUP_JOIN LEFT products
//!     sku = o.sku, region = o.region,         =>       keys: sku = o.sku           the connector's selection
//!     stock > o.qty, active, o.kind = 'sale'           input filter: o.kind = 'sale'
//!                                                      lookup filter: active       also offered to the store
//!                                                      residual: region = o.region, stock > o.qty
//!
//! The residual stays inside the join: as a filter above it, it would drop the rows that LEFT must keep.
//! It runs after DuckDB's rules, which have folded the constants and shown which columns are read.
//! A second application changes nothing.
void PrepareLookupJoins(ClientContext &context, PlanPtr &plan);

} // namespace keyjoin

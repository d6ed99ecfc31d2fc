#pragma once

#include "planner/hints/hint_marker.hpp"

namespace keyjoin {

//! Replaces each join to a lookup table with a LogicalLookupJoin, and refuses every other use of such a table.
//!
//!   FILTER o.qty > 0 AND o.sku = p.sku AND p.stock > o.qty      LOOKUP_JOIN INNER products
//!     CROSS_PRODUCT                                               sku = o.sku, stock > o.qty, active
//!       STREAM orders o                                     =>    FILTER o.qty > 0
//!       FILTER active                                               STREAM orders o
//!         LOOKUP_TABLE products p
//!
//! DuckDB's rules cannot move a filter through our operator, so this rule carries the filters down with it.
//! It runs straight after binding: subqueries still have their written form, and nothing has swapped a join's sides.
//! A second application changes nothing.
void ResolveLookupJoins(Binder &binder, PlanPtr &plan, const vector<RelationHint> &hints);

} // namespace keyjoin

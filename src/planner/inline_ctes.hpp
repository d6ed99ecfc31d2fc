#pragma once

#include "planner/plan_tools.hpp"

namespace keyjoin {

//! Puts a CTE's definition where it is used, so that our rules can see through it.
//!
//!   CTE gold: FILTER tier = 'gold'                 JOIN
//!               LOOKUP_TABLE customers      =>       STREAM orders
//!     JOIN                                           FILTER tier = 'gold'
//!       STREAM orders                                  LOOKUP_TABLE customers
//!       CTE_SCAN gold
//!
//! A lookup table under projections and filters is copied for each use, because it cannot be materialized. Any other
//! CTE with a stream or a lookup table is moved if it is used once. The rest are DuckDB's to decide.
void InlineCtes(Binder &binder, PlanPtr &plan, bool has_hints);

} // namespace keyjoin

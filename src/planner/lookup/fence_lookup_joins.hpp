#pragma once

#include "planner/plan_tools.hpp"

namespace keyjoin {

//! Puts a projection above and below each lookup join, before DuckDB's own rules run.
//!
//! The join-order optimizer walks through operators with one child, and leaves them out when it rebuilds the joins
//! around them. It stops at a projection. A second application changes nothing.
void FenceLookupJoins(Binder &binder, PlanPtr &plan);

} // namespace keyjoin

#pragma once

#include "planner/plan_tools.hpp"

namespace keyjoin {

//! Puts an operator above each LogicalRestoredJoin that plans it as its hint says. It runs last.
void LowerHintedJoins(Optimizer &optimizer, PlanPtr &plan);

} // namespace keyjoin

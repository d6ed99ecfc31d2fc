#pragma once

#include "planner/plan_tools.hpp"

namespace keyjoin {

void RegisterSelfJoinSetting(ExtensionLoader &loader);

//! In an uncorrelated IN or NOT IN subquery, replaces a self-join that only asks "has this key two different values?".
//!
//!   MARK_JOIN o.k = a.k                            MARK_JOIN o.k = k
//!     o                                              o
//!     JOIN a.k = b.k AND a.v <> b.v        =>        FILTER min(v) <> max(v)
//!       t a                                            AGGREGATE BY k
//!       t b                                              FILTER k IS NOT NULL
//!                                                          t
//!
//! The join gives a key once for each pair, and the aggregate once, which IN cannot tell apart. So the join may lie
//! beneath projections, filters, other inner joins and CTEs, as long as they read only its keys. It would be wrong for
//! `SELECT a.v`, or with `a.v > 0` on one side only. The whole subquery must be plain, so that no error is lost.
//! It runs before DuckDB's rules, which would hide the two sides' likeness. A second application changes nothing.
void RewriteSelfJoins(Optimizer &optimizer, PlanPtr &plan);

} // namespace keyjoin

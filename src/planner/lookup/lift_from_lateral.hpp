#pragma once

#include "planner/plan_tools.hpp"

namespace keyjoin {

//! JOIN binds more tightly than a comma, so `FROM o, unnest(o.items) u JOIN products p ON …` joins inside the LATERAL
//! side, where there is no stream. This moves such a join out:
//!
//!   DEPENDENT_JOIN                     JOIN
//!     STREAM o                           DEPENDENT_JOIN
//!     JOIN                      =>         STREAM o
//!       UNNEST u                           UNNEST u
//!       LOOKUP_TABLE p                   LOOKUP_TABLE p
//!
//! It declines a LEFT JOIN LATERAL, which would pad other rows. It runs just before the lookup joins are resolved.
void LiftLookupJoinsFromLateral(PlanPtr &plan);

} // namespace keyjoin

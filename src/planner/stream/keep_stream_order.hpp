#pragma once

#include "planner/plan_tools.hpp"

namespace keyjoin {

//! Keeps a stream's rows in order through the DuckDB operators that would mix them.
//!
//! A hash join emits padded rows and further matches late, and may build on the stream. So we sort after it:
//!
//!   HASH_JOIN                 ORDER_BY before, after
//!     STREAM          =>        WINDOW after = row_number()
//!     TABLE                       HASH_JOIN
//!                                   WINDOW before = row_number()
//!                                     STREAM
//!                                   TABLE
//!
//! A partitioned COPY and a materialized CTE are fed from one thread. Nothing is done beneath an aggregate or a sort,
//! where the order cannot be seen. It runs after DuckDB's rules, which are thus free to choose sides and join order.
void KeepStreamOrder(Binder &binder, PlanPtr &plan);

} // namespace keyjoin

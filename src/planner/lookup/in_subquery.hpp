#pragma once

#include "planner/lookup/lookup_side.hpp"

namespace keyjoin {

//! `left <comparison> right`, for one column of an IN or ANY. `right` is over the lookup table.
using InColumn = JoinCondition;

//! What the query does with the truth value of IN or EXISTS.
enum class MarkUse : uint8_t { KEEPS_TRUE, KEEPS_FALSE, READS_VALUE };

//! Plans `(a, b) IN (SELECT x, y FROM lookup_table)`, or EXISTS where there are no `columns`, with SQL's NULL rules.
//! The truth value is column 0 of `mark_index`.
//!
//! IN is true if some row is equal. Otherwise it is NULL if some row is not known to differ, which takes a NULL on
//! one side. Each way in which that can happen becomes one more join, which most rows skip:
//!
//!   x = a AND y = b                      true
//!   x IS NULL, or y IS NULL              NULL: one request, whatever the input
//!   x = a, where b is NULL; y = b, …     NULL: only for input rows with a NULL
//!   any row, where a and b are NULL      NULL: one request, which ends at the first page
//!
//! Where the query keeps only the true rows, the first join is all that is needed.
PlanPtr PlanInSubquery(Binder &binder, PlanPtr input, const LookupSide &side, const vector<InColumn> &columns,
                       idx_t mark_index, MarkUse use);

} // namespace keyjoin

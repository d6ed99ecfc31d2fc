#pragma once

#include "lake/files/field.hpp"
#include "lake/files/legacy_time.hpp"

// From the shape in which a file stores a column to the one that the table now gives it.
namespace keyjoin {

//! Whether every format's own engine would get what we get. So not for a float as text, or text as a number.
bool CanConvert(const LogicalType &from, const LogicalType &to);

//! Struct fields pair off by id, and one that `stored` lacks takes its fallback. The result may refer to `values`.
//! Throws Unreadable for a change of type that CanConvert refuses, and BadRecord for a value that does not fit.
Vector Reshape(Vector &values, idx_t count, const Field &stored, const Field &wanted, const LegacyTime &time = {});
Value Reshape(const Value &value, const LogicalType &type);

//! Calls `visit(stored part, wanted part)` for the parts without children that Reshape would pair off.
void ForEachLeafPair(Field &stored, const Field &wanted, const std::function<void(Field &, const Field &)> &visit);

bool IsTimestamp(const LogicalType &type);

} // namespace keyjoin

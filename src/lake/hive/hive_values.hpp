#pragma once

#include "lake/files/field.hpp"

// Hive's types, and its values as text.
namespace keyjoin {

//! Such as `array<struct<a:int,b:decimal(10,2)>>`. One that we cannot read is marked unsupported.
Field ParseHiveType(string_view text);

//! Sets `row` of a flat vector that is not nested. As in Hive, text that is no value of the type gives NULL.
//! Throws BadRecord for a string that is not UTF-8.
void ParseHiveScalar(ClientContext &context, string_view text, Vector &target, idx_t row);

//! The values in a partition's name, such as `day=2026-01-31/city=S%C3%A3o`, or in the start of one.
Constants ParsePartitionName(ClientContext &context, string_view name, const vector<Field> &columns);

} // namespace keyjoin

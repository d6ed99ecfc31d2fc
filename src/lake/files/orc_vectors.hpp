#pragma once

#include "lake/files/predicate.hpp"

#include <orc/Statistics.hh>
#include <orc/Type.hh>

// ORC's types, batches and statistics as DuckDB's.
namespace keyjoin {

//! With the id that Iceberg writes as an attribute.
Field FieldOfOrc(const orc::Type &type, idx_t depth = 0);

//! `target` is flat, and has the type of FieldOfOrc or another of timestamp. Its strings refer to the batch.
void CopyOrcBatch(const orc::ColumnVectorBatch &batch, Vector &target, idx_t count);

ColumnFacts FactsOfOrc(const orc::ColumnStatistics &statistics, const LogicalType &type);

} // namespace keyjoin

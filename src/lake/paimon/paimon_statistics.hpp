#pragma once

#include "lake/files/records.hpp"
#include "lake/paimon/paimon_schema.hpp"

namespace keyjoin {

//! From a manifest's record of minima, maxima and NULL counts, which has a value for each column of `layout`.
ColumnFacts FactsOfPaimonStatistics(const Cell &statistics, const BinaryLayout &layout, FieldId id,
                                    optional<idx_t> row_count = {});

//! Of a column of the table, in the data file that `file` describes and that has the schema `written`.
ColumnFacts FactsOfPaimonFile(const Cell &file, const PaimonSchema &written, const BinaryColumn &column);

} // namespace keyjoin

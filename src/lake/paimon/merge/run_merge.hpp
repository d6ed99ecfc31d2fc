#pragma once

#include "lake/paimon/merge/sorted_run.hpp"

namespace keyjoin {

//! The wanted columns of each key's row, in the order of the keys. It holds a chunk of each run, whatever their length.
unique_ptr<RowCursor> MergeRuns(ClientContext &context, string table, MergeRules rules,
                                vector<vector<SortedFile>> runs);

} // namespace keyjoin

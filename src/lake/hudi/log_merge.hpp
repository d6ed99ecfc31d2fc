#pragma once

#include "lake/hudi/log_blocks.hpp"

namespace keyjoin {

//! Reads a base file or a block's records as rows of the table.
unique_ptr<RowCursor> ScanHudiFile(unique_ptr<FileReader> file, const HudiDefinition &table, const HudiRange &range,
                                   const RowRequest &rows);
unique_ptr<RowCursor> ScanHudiBase(ClientContext &context, const HudiDefinition &table, const HudiRange &range,
                                   const RowRequest &rows);

//! The rows of a file group, whose chunks may have more columns after those asked for. The logs are merged with each
//! other first and held in memory, as Hudi does it. Then the base file streams past them.
unique_ptr<RowCursor> MergeHudiLogs(ClientContext &context, const HudiDefinition &table, const HudiRange &range,
                                    const vector<HudiLogBlock> &blocks, const RowRequest &rows);

} // namespace keyjoin

#pragma once

#include "lake/hudi/hudi_schema.hpp"
#include "lake/hudi/log_index.hpp"

namespace keyjoin {

//! The wanted columns of a file group's log records, in memory, and how to make whole rows of them.
class HudiLogRows {
public:
	//! A row to be made: a chain of log records, with or without the base file's row.
	struct Recipe {
		sel_t first_row;
		//! As `Append` numbered it.
		sel_t base_row = HudiLogIndex::NO_ROW;
		bool base_wins = false;
	};

	HudiLogRows(const vector<Field> &fields, const HudiMergeRules &rules);

	//! Keeps the first columns of the chunk, and returns the number of its first row.
	//! `lacks` is empty, or says for each column whether these records leave it as it was.
	sel_t Append(DataChunk &chunk, const vector<bool> &lacks);
	//! Each column comes from the best record that has it. The result is valid until the next call of either method.
	DataChunk &Assemble(const HudiLogIndex &index, std::span<const Recipe> recipes);

private:
	bool Has(sel_t row, idx_t column) const;
	sel_t SourceOf(const HudiLogIndex &index, const Recipe &recipe, idx_t column) const;

	const bool ignores_nulls;
	vector<Vector> columns;
	//! By column: it comes from the last record that was written, whichever wins.
	std::vector<bool> takes_last;
	idx_t row_count = 0;
	idx_t capacity = STANDARD_VECTOR_SIZE;
	//! By column, then by row, as far as the last row that lacks the column.
	std::vector<std::vector<bool>> lacking;
	DataChunk output;
};

} // namespace keyjoin

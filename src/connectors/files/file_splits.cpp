#include "connectors/files/file_splits.hpp"

#include "common/error.hpp"
#include "connectors/files/text_split.hpp"
#include "duckdb/common/file_system.hpp"
#include "duckdb/execution/expression_executor.hpp"
#include "duckdb/planner/expression/bound_cast_expression.hpp"
#include "duckdb/planner/expression/bound_reference_expression.hpp"
#include "formats/decompression.hpp"
#include "formats/duckdb_reader.hpp"
#include "formats/file_bytes.hpp"

namespace keyjoin {

namespace {
//! The lines that start from `begin` up to `end`.
class TextFileSplit : public TextSplit {
public:
	TextFileSplit(ClientContext &context, const StreamSource &source, FileFormat format, const SplitRequest &request,
	              const string &path, idx_t begin, idx_t end)
	    : TextSplit(context, source, format, request, path), start(begin == 0 ? 0 : begin - 1) {
		byte_limit = end - start;
	}

private:
	LineReader OpenLines() override {
		LineReader lines(OpenBytes(context, name, start), start == 0);
		if (start > 0) {
			// The previous split's last line, or just its ending.
			NamingTheFile(name, [&] { return lines.Next(); });
		}
		return lines;
	}

	idx_t LinesBefore() override {
		if (!lines_before) {
			lines_before = 0;
			const auto read = OpenBytes(context, name, 0);
			string block(idx_t {1} << 20, '\0');
			for (idx_t left = start, size = 1; left > 0 && size > 0; left -= size) {
				size = read({block.data(), std::min(left, block.size())});
				*lines_before += static_cast<idx_t>(std::ranges::count(string_view(block).substr(0, size), '\n'));
			}
		}
		return *lines_before;
	}

	const idx_t start;
	optional<idx_t> lines_before;
};

//! Columns are found by name, and cast to the stream's types.
class ParquetSplit : public StreamSplit {
public:
	ParquetSplit(ClientContext &context, const StreamSource &source, const SplitRequest &request, string path)
	    : context(context), source(source), request(request), path(std::move(path)), executor(context) {
	}

	void Read(DataChunk &output) override {
		NamingTheFile(path, [&] {
			if (!reader) {
				Open();
			}
			if (auto chunk = reader->Next()) {
				executor.Execute(*chunk, output);
			}
		});
	}

private:
	void Open() {
		reader = make_uniq<DuckDBReader>(context, "read_parquet", vector<string> {path});
		auto &schema = reader->Schema();
		vector<column_t> positions;
		for (auto column : request.columns) {
			const string &name = source.columns[column].first;
			auto &type = source.columns[column].second;
			auto found =
			    std::ranges::find_if(schema, [&](auto &field) { return StringUtil::CIEquals(field.first, name); });
			if (found == schema.end()) {
				throw NamedError("BAD_INPUT.FILE", {path, "it has no column " + name});
			}
			casts.push_back(BoundCastExpression::AddCastToType(
			    context, make_uniq<BoundReferenceExpression>(found->second, positions.size()), type));
			executor.AddExpression(*casts.back());
			positions.push_back(static_cast<column_t>(found - schema.begin()));
		}
		reader->Start(positions);
	}

	ClientContext &context;
	const StreamSource &source;
	const SplitRequest &request;
	const string path;
	unique_ptr<DuckDBReader> reader;
	vector<unique_ptr<Expression>> casts;
	ExpressionExecutor executor;
};
} // namespace

static bool CanBeCutAtLines(ClientContext &context, const string &path) {
	string beginning(idx_t {64} << 10, '\0');
	beginning.resize(OpenBytes(context, path, 0)(beginning));
	return LineReader::IsPlain(beginning);
}

void SplitFile(ClientContext &context, const StreamSource &source, FileFormat format, const SplitRequest &request,
               const ListedFile &file, vector<unique_ptr<StreamSplit>> &splits) {
	static constexpr idx_t SPLIT_BYTES = idx_t {2} << 20;
	if (format == FileFormat::PARQUET) {
		splits.push_back(make_uniq<ParquetSplit>(context, source, request, file.path));
		return;
	}
	const bool is_cut = format == FileFormat::JSON && file.size >= 2 * SPLIT_BYTES && !IsCompressed(file.path) &&
	                    CanBeCutAtLines(context, file.path);
	const auto count = is_cut ? file.size / SPLIT_BYTES : 1;
	const auto size = file.size / count;
	for (idx_t i = 0; i < count; i++) {
		const auto end = i + 1 < count ? (i + 1) * size : NumericLimits<idx_t>::Maximum();
		splits.push_back(make_uniq<TextFileSplit>(context, source, format, request, file.path, i * size, end));
	}
}

} // namespace keyjoin

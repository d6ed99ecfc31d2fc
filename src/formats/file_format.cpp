#include "formats/file_format.hpp"

#include "common/local_files.hpp"
#include "formats/decompression.hpp"
#include "formats/duckdb_reader.hpp"
#include "formats/file_bytes.hpp"

namespace keyjoin {

const char *FormatName(FileFormat format) {
	return format == FileFormat::JSON ? "json" : format == FileFormat::CSV ? "csv" : "parquet";
}

optional<FileFormat> TakeFormat(Options &options, std::initializer_list<FileFormat> allowed) {
	vector<string> names;
	std::ranges::transform(allowed, std::back_inserter(names), FormatName);
	auto name = options.TakeChoice("format", names);
	return name ? FormatOfPath("file." + *name) : std::nullopt;
}

optional<FileFormat> FormatOfPath(const string &path) {
	const auto extension =
	    StringUtil::Lower((IsCompressed(path) ? Path(path).stem() : Path(path)).extension().string());
	if (extension == ".json" || extension == ".jsonl" || extension == ".ndjson") {
		return FileFormat::JSON;
	}
	if (extension == ".csv" || extension == ".tsv") {
		return FileFormat::CSV;
	}
	return extension == ".parquet" ? optional(FileFormat::PARQUET) : std::nullopt;
}

static int64_t NestingOf(string_view json) {
	int64_t depth = 0;
	int64_t deepest = 0;
	bool is_in_string = false;
	for (idx_t i = 0; i < json.size(); i++) {
		if (is_in_string && json[i] == '\\') {
			i++;
		} else if (json[i] == '"') {
			is_in_string = !is_in_string;
		} else if (!is_in_string && (json[i] == '[' || json[i] == '{')) {
			deepest = std::max(deepest, ++depth);
		} else if (!is_in_string && (json[i] == ']' || json[i] == '}')) {
			depth--;
		}
	}
	return deepest;
}

//! The first lines of each file as plain UTF-8, which is all that DuckDB's inference takes.
static LocalFile SampleOfJsonLines(ClientContext &context, const vector<string> &paths) {
	static constexpr idx_t LINES_OF_A_FILE = 20480;
	static constexpr idx_t ENOUGH_BYTES = idx_t {32} << 20;
	// The inference recurses, and would overflow the stack.
	static constexpr int64_t MAX_NESTING = 100;
	string sample;
	for (auto &path : paths) {
		LineReader lines(OpenBytes(context, path, 0), true);
		while (lines.LinesRead() < LINES_OF_A_FILE && sample.size() < ENOUGH_BYTES) {
			const auto line = NamingTheFile(path, [&] { return lines.Next(); });
			if (!line) {
				break;
			}
			if (NestingOf(*line) > MAX_NESTING) {
				throw NamedError("BAD_INPUT.TOO_DEEP_TO_INFER", {std::to_string(MAX_NESTING)});
			}
			sample.append(*line).push_back('\n');
		}
	}
	auto file = LocalFile::Temporary(context);
	file.WriteAt(0, sample);
	return file;
}

Columns InferColumns(ClientContext &context, FileFormat format, const vector<string> &paths) {
	// We read dates year first, so other spellings must come out as text.
	switch (format) {
	case FileFormat::JSON:
		return DuckDBReader(context, "read_json", {SampleOfJsonLines(context, paths).ReopenPath()},
		                    {{"format", "newline_delimited"},
		                     {"records", "true"},
		                     {"dateformat", "iso"},
		                     {"timestampformat", "iso"},
		                     {"ignore_errors", Value::BOOLEAN(true)}})
		    .Schema();
	case FileFormat::CSV:
		return DuckDBReader(context, "read_csv", paths, {{"header", Value::BOOLEAN(true)}, {"dateformat", "%Y-%m-%d"}})
		    .Schema();
	default:
		return DuckDBReader(context, "read_parquet", paths).Schema();
	}
}

} // namespace keyjoin

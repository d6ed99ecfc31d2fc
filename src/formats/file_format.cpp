#include "formats/file_format.hpp"

#include "common/local_files.hpp"
#include "formats/decompression.hpp"
#include "formats/duckdb_reader.hpp"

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

Columns InferColumns(ClientContext &context, FileFormat format, const vector<string> &paths) {
	// We read dates year first, so other spellings must come out as text.
	switch (format) {
	case FileFormat::JSON:
		return DuckDBReader(context, "read_json", paths,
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

#include "formats/file_format.hpp"

#include "formats/duckdb_reader.hpp"
#include "formats/file_bytes.hpp"
#include "formats/text_sample.hpp"

#include <filesystem>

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
	const std::filesystem::path name = StringUtil::Lower(path);
	const auto extension = (name.extension() == ".gz" || name.extension() == ".zst" ? name.stem() : name).extension();
	if (extension == ".json" || extension == ".jsonl" || extension == ".ndjson") {
		return FileFormat::JSON;
	}
	if (extension == ".csv" || extension == ".tsv") {
		return FileFormat::CSV;
	}
	return extension == ".parquet" ? optional(FileFormat::PARQUET) : std::nullopt;
}

Columns InferColumns(ClientContext &context, FileFormat format, const vector<string> &paths) {
	if (format == FileFormat::PARQUET) {
		return DuckDBReader(context, "read_parquet", paths).Schema();
	}
	const auto sample = TextSample::Of(context, format);
	for (auto &path : paths) {
		sample->Add(path, [&] { return OpenBytes(context, path, 0); });
	}
	return sample->InferColumns(paths[0]);
}

} // namespace keyjoin

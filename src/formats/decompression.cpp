#include "formats/decompression.hpp"

#include <zlib.h>
#include <zstd.h>

namespace keyjoin {
namespace {

class Decompressor {
public:
	explicit Decompressor(ByteSource source) : source(std::move(source)) {
	}
	Decompressor(const Decompressor &) = delete;
	virtual ~Decompressor() = default;

	idx_t Read(std::span<char> output) {
		while (!is_finished) {
			if (input.empty()) {
				input = {block.data(), source(block)};
			}
			const bool has_ended = input.empty();
			if (has_ended && is_between_frames) {
				return 0;
			}
			if (const auto size = Step(output); size > 0) {
				return size;
			}
			if (has_ended && !is_between_frames) {
				throw BadRecord("the compressed data is cut short");
			}
		}
		return 0;
	}

protected:
	//! Takes from `input`, sets `is_between_frames`, and returns the bytes written.
	virtual idx_t Step(std::span<char> output) = 0;

	[[noreturn]] static void ThrowDamaged(const char *reason) {
		throw BadRecord(string("the compressed data is damaged (") + reason + ")");
	}

	std::span<char> input;
	bool is_between_frames = true;
	bool is_finished = false;

private:
	const ByteSource source;
	string block = string(idx_t {64} << 10, '\0');
};

class Inflate : public Decompressor {
public:
	Inflate(Codec codec, ByteSource source) : Decompressor(std::move(source)), is_raw(codec == Codec::RAW_DEFLATE) {
		static constexpr int WITH_GZIP_HEADER = 16;
		if (inflateInit2(&stream, is_raw ? -MAX_WBITS : MAX_WBITS + (codec == Codec::GZIP ? WITH_GZIP_HEADER : 0)) !=
		    Z_OK) {
			throw std::bad_alloc();
		}
	}
	~Inflate() override {
		inflateEnd(&stream);
	}

private:
	idx_t Step(std::span<char> output) override {
		stream.next_in = data_ptr_cast(input.data());
		stream.avail_in = NumericCast<uInt>(input.size());
		stream.next_out = data_ptr_cast(output.data());
		stream.avail_out = NumericCast<uInt>(output.size());
		const auto status = inflate(&stream, Z_NO_FLUSH);
		if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
			ThrowDamaged(stream.msg ? stream.msg : zError(status));
		}
		input = input.last(stream.avail_in);
		is_between_frames = status == Z_STREAM_END;
		// Raw data has no frames, and Python's Avro writers leave part of a checksum after it.
		is_finished = is_between_frames && is_raw;
		if (is_between_frames) {
			inflateReset(&stream);
		}
		return output.size() - stream.avail_out;
	}

	const bool is_raw;
	z_stream stream {};
};

class Unzstd : public Decompressor {
public:
	using Decompressor::Decompressor;

private:
	idx_t Step(std::span<char> output) override {
		ZSTD_inBuffer from {input.data(), input.size(), 0};
		ZSTD_outBuffer to {output.data(), output.size(), 0};
		const auto status = ZSTD_decompressStream(stream.get(), &to, &from);
		if (ZSTD_isError(status) != 0) {
			ThrowDamaged(ZSTD_getErrorName(status));
		}
		input = input.subspan(from.pos);
		is_between_frames = status == 0;
		return to.pos;
	}

	std::unique_ptr<ZSTD_DStream, decltype(&ZSTD_freeDStream)> stream {ZSTD_createDStream(), ZSTD_freeDStream};
};

} // namespace

ByteSource Decompressed(Codec codec, ByteSource source) {
	const auto decompressor = codec == Codec::ZSTANDARD
	                              ? shared_ptr<Decompressor>(make_shared_ptr<Unzstd>(std::move(source)))
	                              : make_shared_ptr<Inflate>(codec, std::move(source));
	return [decompressor](std::span<char> buffer) {
		return decompressor->Read(buffer);
	};
}

ByteSource SourceOf(string_view bytes) {
	return [bytes](std::span<char> buffer) mutable {
		const auto count = bytes.copy(buffer.data(), buffer.size());
		bytes.remove_prefix(count);
		return count;
	};
}

string ReadAll(const ByteSource &source, idx_t max_bytes) {
	string bytes(idx_t {4} << 10, '\0');
	idx_t size = 0;
	while (const auto added = source(std::span(bytes).subspan(size))) {
		size += added;
		if (size > max_bytes) {
			throw BadRecord("its content is over the limit of " + StringUtil::BytesToHumanReadableString(max_bytes));
		}
		if (size == bytes.size()) {
			bytes.resize(std::min(2 * size, max_bytes + 1));
		}
	}
	bytes.resize(size);
	return bytes;
}

} // namespace keyjoin

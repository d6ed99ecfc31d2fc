// Schemas, of which a later one may use the names of earlier ones.
#include "lake/files/avro_file.hpp"
#include "targets.hpp"

namespace keyjoin {

void FuzzAvroSchema(string_view input) {
	AvroSchema schema;
	Accepts<BadRecord>([&] {
		while (!input.empty()) {
			auto &type = schema.Add(string(TakePart(input)));
			Require(FieldOfAvro(type).type == type.type, "a lake table's column has the type that the decoder writes");
		}
	});
}

} // namespace keyjoin

package dev.custody;

import com.fasterxml.jackson.annotation.JsonAutoDetect;
import java.lang.reflect.Modifier;
import java.time.Duration;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JsonGenerator;
import tools.jackson.core.JsonParser;
import tools.jackson.core.StreamWriteConstraints;
import tools.jackson.core.StreamWriteFeature;
import tools.jackson.core.json.JsonFactory;
import tools.jackson.core.json.JsonWriteFeature;
import tools.jackson.databind.BeanDescription;
import tools.jackson.databind.DeserializationContext;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.MapperFeature;
import tools.jackson.databind.SerializationConfig;
import tools.jackson.databind.SerializationContext;
import tools.jackson.databind.ValueDeserializer;
import tools.jackson.databind.ValueSerializer;
import tools.jackson.databind.cfg.CoercionAction;
import tools.jackson.databind.cfg.CoercionInputShape;
import tools.jackson.databind.cfg.JsonNodeFeature;
import tools.jackson.databind.cfg.MapperConfig;
import tools.jackson.databind.introspect.AnnotatedClass;
import tools.jackson.databind.introspect.NopAnnotationIntrospector;
import tools.jackson.databind.introspect.VisibilityChecker;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.module.SimpleModule;
import tools.jackson.databind.ser.ValueSerializerModifier;
import tools.jackson.databind.ser.bean.BeanSerializerBase;
import tools.jackson.databind.ser.std.ToEmptyObjectSerializer;
import tools.jackson.databind.type.LogicalType;
import tools.jackson.databind.util.ClassUtil;

/** Sets Jackson up to spell values as docs/values.md says. */
final class Values {
  private static final Instant FIRST = Instant.parse("0000-01-01T00:00:00Z");
  private static final Instant LAST = Instant.parse("9999-12-31T23:59:59.999999999Z");

  private Values() {
  }

  static JsonMapper mapper(Consumer<JsonMapper.Builder> adjust) {
    SimpleModule module = new SimpleModule("custody") {
      private static final long serialVersionUID = 1;

      @Override
      public void setupModule(SetupContext context) {
        super.setupModule(context);
        context.insertAnnotationIntrospector(new FieldsOnly());
      }
    };
    module.setSerializerModifier(new Heirs.Modifier());
    SimpleModule opaque = new SimpleModule("custody-opaque").setSerializerModifier(new RefuseOpaque());
    // A set keeps its order, so that a value which has not changed is spelled as before.
    module.addAbstractTypeMapping(Set.class, LinkedHashSet.class);
    number(module, Long.class, long.class, 0L, Values::integer);
    number(module, Integer.class, int.class, 0, p -> Math.toIntExact(integer(p)));
    number(module, Short.class, short.class, (short) 0, p -> p.getDecimalValue().shortValueExact());
    number(module, Byte.class, byte.class, (byte) 0, p -> p.getDecimalValue().byteValueExact());
    number(module, Double.class, double.class, 0d, p -> finite(p.getDoubleValue()));
    number(module, Float.class, float.class, 0f, p -> finite(p.getFloatValue()));
    module.addDeserializer(Duration.class, reader(Duration.class, null, p -> Duration.ofNanos(integer(p))));
    module.addDeserializer(Instant.class, reader(Instant.class, null, p -> OffsetDateTime.parse(p.getString()).toInstant()));
    module.addSerializer(Duration.class, writer((time, out) -> out.writeNumber(time.toNanos())));
    module.addSerializer(Instant.class, writer((time, out) -> {
      if (time.isBefore(FIRST) || time.isAfter(LAST)) {
        throw new IllegalArgumentException(time + " is outside the years 0 to 9999");
      }
      out.writeString(time.toString());
    }));

    // NaN is written bare, which is not JSON and so is refused when the text is read back.
    JsonFactory factory = JsonFactory.builder().disable(JsonWriteFeature.WRITE_NAN_AS_STRINGS)
        .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
        .streamWriteConstraints(StreamWriteConstraints.builder().maxNestingDepth(Limits.MAX_DEPTH + 1).build()).build();
    JsonMapper.Builder builder = JsonMapper.builder(factory).addModules(module, opaque)
        .enable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES, DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS)
        .disable(DeserializationFeature.FAIL_ON_NULL_FOR_PRIMITIVES, DeserializationFeature.ACCEPT_FLOAT_AS_INT)
        .disable(MapperFeature.ALLOW_COERCION_OF_SCALARS)
        // By default Jackson passes over a private field, and does not read a final one back.
        .changeDefaultVisibility(visible -> visible.withFieldVisibility(JsonAutoDetect.Visibility.ANY))
        .enable(MapperFeature.ALLOW_FINAL_FIELDS_AS_MUTATORS, MapperFeature.PROPAGATE_TRANSIENT_MARKER, MapperFeature.REQUIRE_SETTERS_FOR_GETTERS)
        .enable(JsonNodeFeature.USE_BIG_DECIMAL_FOR_FLOATS)
        .withCoercionConfig(LogicalType.Textual, text -> text.setCoercion(CoercionInputShape.Integer, CoercionAction.Fail)
            .setCoercion(CoercionInputShape.Float, CoercionAction.Fail).setCoercion(CoercionInputShape.Boolean, CoercionAction.Fail));
    adjust.accept(builder);
    return builder.build();
  }

  /** Passes over getters and setters that have no annotation. One that adds a bonus, say, would add it again with each update. */
  private static final class FieldsOnly extends NopAnnotationIntrospector {
    private static final long serialVersionUID = 1;

    @Override
    public VisibilityChecker findAutoDetectVisibility(MapperConfig<?> config, AnnotatedClass type, VisibilityChecker visible) {
      // The JDK's fields are out of reach, and Kotlin's module needs the getters to spell value classes.
      Class<?> raw = type.getRawType();
      boolean kotlin = Stream.of(raw.getAnnotations()).anyMatch(annotation -> annotation.annotationType().getName().endsWith("kotlin.Metadata"));
      return kotlin || raw.isRecord() || ClassUtil.isJDKClass(raw) ? visible : visible.withGetterVisibility(JsonAutoDetect.Visibility.NONE)
          .withIsGetterVisibility(JsonAutoDetect.Visibility.NONE).withSetterVisibility(JsonAutoDetect.Visibility.NONE);
    }
  }

  /** Refuses a class of the JDK that Jackson has no spelling for, such as BitSet, since its private fields are out of reach. */
  private static final class RefuseOpaque extends ValueSerializerModifier {
    private static final long serialVersionUID = 1;

    @Override
    public ValueSerializer<?> modifySerializer(SerializationConfig config, BeanDescription.Supplier bean, ValueSerializer<?> serializer) {
      Class<?> type = bean.getBeanClass();
      boolean guessed = serializer instanceof BeanSerializerBase || serializer instanceof ToEmptyObjectSerializer;
      if (!guessed || !ClassUtil.isJDKClass(type)
          || Stream.of(type.getDeclaredFields()).allMatch(field -> (field.getModifiers() & (Modifier.PUBLIC | Modifier.STATIC)) != 0)) {
        return serializer;
      }
      return writer((value, out) -> {
        throw new IllegalArgumentException("a " + type.getName() + " has no form in JSON; give it a serializer, or make its field transient");
      });
    }
  }

  private static long integer(JsonParser parser) {
    return parser.isExpectedNumberIntToken() ? parser.getLongValue() : parser.getDecimalValue().longValueExact();
  }

  private static <N extends Number> N finite(N number) {
    if (!Double.isFinite(number.doubleValue())) {
      throw new ArithmeticException("it is too large");
    }
    return number;
  }

  private static <N> void number(SimpleModule module, Class<N> boxed, Class<N> primitive, N zero, Function<JsonParser, N> read) {
    module.addDeserializer(boxed, reader(boxed, null, read));
    module.addDeserializer(primitive, reader(primitive, zero, read));
  }

  private static <V> ValueDeserializer<V> reader(Class<V> type, @Nullable V zero, Function<JsonParser, V> read) {
    return new ValueDeserializer<>() {
      @Override
      public V deserialize(JsonParser parser, DeserializationContext context) {
        try {
          return read.apply(parser);
        } catch (RuntimeException e) {
          return context.reportInputMismatch(type, "%s does not fit %s", parser.getString(), type.getSimpleName());
        }
      }

      @Override
      public @Nullable Object getNullValue(DeserializationContext context) {
        return zero;
      }
    };
  }

  private static <V> ValueSerializer<V> writer(BiConsumer<V, JsonGenerator> write) {
    return new ValueSerializer<>() {
      @Override
      public void serialize(V value, JsonGenerator out, SerializationContext context) {
        write.accept(value, out);
      }
    };
  }
}

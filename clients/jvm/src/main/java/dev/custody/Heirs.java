package dev.custody;

import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JsonGenerator;
import tools.jackson.databind.BeanDescription;
import tools.jackson.databind.ObjectWriter;
import tools.jackson.databind.SerializationConfig;
import tools.jackson.databind.SerializationContext;
import tools.jackson.databind.ValueSerializer;
import tools.jackson.databind.ser.ValueSerializerModifier;
import tools.jackson.databind.ser.bean.BeanSerializerBase;
import tools.jackson.databind.ser.std.DelegatingSerializer;

/** Counts the objects that extend another class and are written without their type's name, since Jackson may read them back as that class. */
final class Heirs {
  private final Map<Class<?>, Integer> counts = new HashMap<>();

  /** Writes a value, and counts what is in it. */
  String write(ObjectWriter writer, @Nullable Object value) {
    return writer.withAttribute(Heirs.class, this).writeValueAsString(value);
  }

  /** Throws unless the copy that was read back has as many of each class. */
  void requireIn(ObjectWriter writer, @Nullable Object copy) {
    if (counts.isEmpty()) {
      return;
    }
    Heirs kept = new Heirs();
    kept.write(writer, copy);
    counts.forEach((type, count) -> {
      if (kept.counts.getOrDefault(type, 0) < count) {
        throw lost(type);
      }
    });
  }

  static IllegalArgumentException lost(Class<?> type) {
    return new IllegalArgumentException("a " + type.getName() + " would come back as another type; declare it with @JsonTypeInfo and @JsonSubTypes");
  }

  /** Makes a mapper's writers count. */
  static final class Modifier extends ValueSerializerModifier {
    private static final long serialVersionUID = 1;

    @Override
    public ValueSerializer<?> modifySerializer(SerializationConfig config, BeanDescription.Supplier bean, ValueSerializer<?> serializer) {
      Class<?> parent = bean.getBeanClass().getSuperclass();
      return serializer instanceof BeanSerializerBase && parent != Object.class && parent != Record.class ? new Counting(serializer) : serializer;
    }
  }

  private static final class Counting extends DelegatingSerializer {
    Counting(ValueSerializer<?> inner) {
      super(inner);
    }

    @Override
    protected ValueSerializer<Object> newDelegatingInstance(ValueSerializer<?> inner) {
      return new Counting(inner);
    }

    @Override
    public void serialize(Object value, JsonGenerator out, SerializationContext context) {
      if (context.getAttribute(Heirs.class) instanceof Heirs heirs) {
        heirs.counts.merge(value.getClass(), 1, Integer::sum);
      }
      super.serialize(value, out, context);
    }
  }
}

package dev.custody;

import com.fasterxml.jackson.annotation.JsonFormat;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.lang.invoke.MethodType;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.BeanProperty;
import tools.jackson.databind.JavaType;
import tools.jackson.databind.annotation.JsonDeserialize;
import tools.jackson.databind.annotation.JsonSerialize;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.jsonFormatVisitors.JsonFormatVisitorWrapper;
import tools.jackson.databind.jsonFormatVisitors.JsonObjectFormatVisitor;

/** One top-level field of a kind's records, which a session reads and changes without encoding the rest. */
public final class Field<T, V extends @Nullable Object> {
  final Kind<T> kind;
  final String name;
  final Codec<V> codec;
  final Creator creator;

  Field(Kind<T> kind, JsonMapper mapper, Class<T> owner, String name, Class<?> type) {
    this.kind = kind;
    this.name = name;
    Map<String, BeanProperty> properties = properties(mapper, owner);
    BeanProperty property = properties.get(name);
    if (property == null) {
      throw new CustodyException(Code.INVALID, owner.getSimpleName() + " has no field " + name + ", only " + properties.keySet());
    }
    if (boxed(property.getType().getRawClass()) != boxed(type)) {
      throw new CustodyException(Code.INVALID, "the field " + name + " is a " + property.getType().toCanonical() + ", not a " + type.getName());
    }
    if (Stream.of(JsonSerialize.class, JsonDeserialize.class, JsonFormat.class, JsonTypeInfo.class)
        .anyMatch(annotation -> property.getAnnotation(annotation) != null)) {
      throw new CustodyException(Code.INVALID, "the field " + name + " has an encoding of its own, so update the whole record");
    }
    codec = new Codec<>(mapper, property.getType(), false, List.of());
    creator = new Creator(mapper, owner, kind.codec, name);
  }

  private static Class<?> boxed(Class<?> type) {
    return MethodType.methodType(type).wrap().returnType();
  }

  private static Map<String, BeanProperty> properties(JsonMapper mapper, Class<?> owner) {
    Map<String, BeanProperty> found = new LinkedHashMap<>();
    mapper.acceptJsonFormatVisitor(owner, new JsonFormatVisitorWrapper.Base() {
      @Override
      public JsonObjectFormatVisitor expectObjectFormat(JavaType type) {
        return new JsonObjectFormatVisitor.Base(getContext()) {
          @Override
          public void property(BeanProperty property) {
            found.put(property.getName(), property);
          }

          @Override
          public void optionalProperty(BeanProperty property) {
            property(property);
          }
        };
      }
    });
    return found;
  }
}

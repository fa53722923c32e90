package dev.custody;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.DeserializationConfig;
import tools.jackson.databind.JavaType;
import tools.jackson.databind.introspect.AnnotatedWithParams;
import tools.jackson.databind.introspect.BeanPropertyDefinition;
import tools.jackson.databind.introspect.ClassIntrospector;
import tools.jackson.databind.introspect.PotentialCreator;
import tools.jackson.databind.json.JsonMapper;

/** The constructor or the setter that a load calls for a field, which may refuse what an update of that field has made. */
final class Creator {
  private final String field;
  private final Codec<?> whole;
  private final @Nullable AnnotatedWithParams constructor;
  private final List<Parameter> parameters = new ArrayList<>();

  private record Parameter(String part, Codec<@Nullable Object> codec) {
  }

  /** A part as it was last decoded. */
  record Argument(String text, @Nullable Object value) {
  }

  Creator(JsonMapper mapper, Class<?> owner, Codec<?> whole, String field) {
    this.field = field;
    this.whole = whole;
    DeserializationConfig config = mapper.deserializationConfig();
    ClassIntrospector introspector = config.classIntrospectorInstance().forOperation(config);
    JavaType type = mapper.constructType(owner);
    PotentialCreator found = introspector.introspectForDeserialization(type, introspector.introspectClassAnnotations(type))
        .getPotentialCreators().propertiesBased;
    constructor = found == null ? null : found.creator();
    if (found != null) {
      found.creator().fixAccess(false);
      for (BeanPropertyDefinition property : found.propertyDefs()) {
        JavaType parameter = found.creator().getParameterType(parameters.size());
        parameters.add(new Parameter(property == null ? "" : property.getName(), new Codec<>(mapper, parameter, false, List.of())));
      }
    }
  }

  /**
   * Says whether it plainly accepts some parts. It decodes only those that differ from the ones in
   * {@code decoded}, and notes them there. After false, only a decoding of the whole record can tell.
   */
  boolean accepts(UnaryOperator<String> textOf, Map<String, Argument> decoded) {
    @Nullable Object[] values = new Object[parameters.size()];
    try {
      if (constructor == null) {
        whole.read(Map.of(field, textOf.apply(field)));
        return true;
      }
      for (int i = 0; i < values.length; i++) {
        Parameter parameter = parameters.get(i);
        String text = textOf.apply(parameter.part);
        Argument argument = decoded.get(parameter.part);
        if (argument == null || !argument.text.equals(text)) {
          argument = new Argument(text, parameter.codec.read(text));
          decoded.put(parameter.part, argument);
        }
        values[i] = argument.value;
      }
      constructor.call(values);
      return true;
    } catch (Exception e) { // a part that is missing, or has an encoding of its own, fails here too
      return false;
    }
  }
}

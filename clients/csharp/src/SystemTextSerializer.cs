using System.Buffers;
using System.Reflection;
using System.Text;
using System.Text.Encodings.Web;
using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization;
using System.Text.Json.Serialization.Metadata;

namespace Custody;

/// <summary>Stores public properties and fields with System.Text.Json, and honours its attributes.</summary>
public sealed class SystemTextSerializer : ISerializer
{
    private static readonly JsonSerializerOptions Messages = new(JsonSerializerDefaults.Web)
    {
        DefaultIgnoreCondition = JsonIgnoreCondition.WhenWritingNull,
        Encoder = JavaScriptEncoder.UnsafeRelaxedJsonEscaping,
    };

    private readonly JsonSerializerOptions options;

    /// <summary>Makes a serializer. The game's own options may add converters, which come first, and a naming policy.</summary>
    public SystemTextSerializer(JsonSerializerOptions? own = null)
    {
        options = own is null ? new() : new(own);
        (options.IncludeFields, options.MaxDepth) = (true, Spelling.MaxDepth);
        options.Encoder ??= JavaScriptEncoder.UnsafeRelaxedJsonEscaping;
        options.TypeInfoResolver = (options.TypeInfoResolver ?? new DefaultJsonTypeInfoResolver()).WithAddedModifier(LoseNothing);
        JsonConverter[] converters =
        [
            Integer<long>(),
            Integer<ulong>(),
            Integer<int>(),
            Integer<uint>(),
            Integer<short>(),
            Integer<ushort>(),
            Integer<sbyte>(),
            Integer<byte>(),
            new Scalar<bool>((ref Utf8JsonReader r) => r.GetBoolean(), (w, v) => w.WriteBooleanValue(v)),
            new Scalar<double>((ref Utf8JsonReader r) => Spelling.Finite(r.GetDouble()), (w, v) => w.WriteNumberValue(Spelling.Finite(v))),
            new Scalar<float>((ref Utf8JsonReader r) => (float)Spelling.Finite(r.GetSingle()), (w, v) => w.WriteNumberValue((float)Spelling.Finite(v))),
            new Scalar<DateTimeOffset>((ref Utf8JsonReader r) => Spelling.ReadTime(r.GetString()!), (w, v) => w.WriteStringValue(Spelling.WriteTime(v))),
            new Scalar<DateTime>((ref Utf8JsonReader r) => Spelling.ReadTime(r.GetString()!).UtcDateTime, (w, v) => w.WriteStringValue(Spelling.WriteTime(v))),
            new Scalar<TimeSpan>((ref Utf8JsonReader r) => Spelling.ReadDuration(ReadInteger<long>(ref r)), (w, v) => w.WriteNumberValue(Spelling.WriteDuration(v))),
            new Text(),
        ];
        foreach (var converter in converters) options.Converters.Add(converter);
    }

    private SystemTextSerializer(JsonSerializerOptions shared, JsonConverter first)
    {
        options = new(shared);
        options.Converters.Insert(0, first);
    }

    private delegate T Reader<T>(ref Utf8JsonReader reader);

    /// <inheritdoc/>
    public string Write<T>(T value) => JsonSerializer.Serialize(value, options);

    /// <inheritdoc/>
    public T Read<T>(string json) => JsonSerializer.Deserialize<T>(json, options)!;

    /// <inheritdoc/>
    public bool Same(string first, string second) => JsonNode.DeepEquals(Read<JsonNode>(first), Read<JsonNode>(second));

    /// <inheritdoc/>
    public IEnumerable<string>? NamesOf(Type type) =>
        options.GetTypeInfo(type) is { Kind: JsonTypeInfoKind.Object, PolymorphismOptions: null } info && !info.Properties.Any(p => p.IsExtensionData)
            ? info.Properties.Where(p => p.Get is not null).Select(p => p.Name)
            : null;

    /// <inheritdoc/>
    public (string Name, ISerializer Serializer)? PartOf(Type type, MemberInfo member) =>
        options.GetTypeInfo(type).Properties.FirstOrDefault(p => p is { Get: not null, IsExtensionData: false } && (p.AttributeProvider as MemberInfo)?.Name == member.Name) is { } part
            ? (part.Name, part.CustomConverter is { } converter ? new SystemTextSerializer(options, converter) : this)
            : null;

    /// <inheritdoc/>
    public string WriteMessage(object message) => JsonSerializer.Serialize(message, Messages);

    /// <inheritdoc/>
    public T? ReadMessage<T>(string json) where T : class => JsonSerializer.Deserialize<T>(json, Messages);

    /// <summary>Left alone, the library drops unknown members, those of a subclass, and those with a private setter.</summary>
    private static void LoseNothing(JsonTypeInfo info)
    {
        if (info.Kind != JsonTypeInfoKind.Object) return;
        if (!info.Properties.Any(p => p.IsExtensionData)) info.UnmappedMemberHandling ??= JsonUnmappedMemberHandling.Disallow;
        var before = info.OnSerializing;
        if (!info.Type.IsSealed && info.PolymorphismOptions is null)
        {
            info.OnSerializing = value =>
            {
                if (value.GetType() != info.Type) throw new JsonException($"a {value.GetType().Name} would be stored as a {info.Type.Name}; declare it with [JsonDerivedType]");
                before?.Invoke(value);
            };
        }
        foreach (var property in info.Properties)
        {
            if (property.Get is not { } get) continue;
            if (property is { Set: null, AttributeProvider: PropertyInfo { SetMethod: not null } hidden }) property.Set = hidden.SetValue;
            if (property.Set is not { } set || property.PropertyType.IsValueType) continue;
            property.Set = (owner, value) =>
            {
                if (value is not null || !Spelling.IsEmpty(get(owner))) set(owner, value);
            };
        }
    }

    private static Scalar<T> Integer<T>() where T : struct, System.Numerics.IBinaryInteger<T> => new(ReadInteger<T>, (writer, value) =>
    {
        if (T.IsNegative(value)) writer.WriteNumberValue(long.CreateChecked(value));
        else writer.WriteNumberValue(ulong.CreateChecked(value));
    });

    private static T ReadInteger<T>(ref Utf8JsonReader reader) where T : struct, System.Numerics.IBinaryInteger<T> => reader.TryGetInt64(out var plain)
        ? T.CreateChecked(plain)
        : Spelling.ReadInteger<T>(Encoding.UTF8.GetString(reader.HasValueSequence ? reader.ValueSequence.ToArray() : reader.ValueSpan));

    private sealed class Scalar<T>(Reader<T> read, Action<Utf8JsonWriter, T> write) : JsonConverter<T> where T : struct
    {
        public override T Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options)
        {
            try
            {
                return reader.TokenType == JsonTokenType.Null ? default : read(ref reader);
            }
            catch (Exception cause) when (cause is FormatException or OverflowException)
            {
                throw new JsonException(null, cause); // without a message, it gets one that names the path
            }
        }

        public override void Write(Utf8JsonWriter writer, T value, JsonSerializerOptions options) => write(writer, value);
    }

    private sealed class Text : JsonConverter<string>
    {
        public override string? Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options) => reader.GetString();

        public override void Write(Utf8JsonWriter writer, string value, JsonSerializerOptions options) => writer.WriteStringValue(Spelling.WellFormed(value));

        public override void WriteAsPropertyName(Utf8JsonWriter writer, string value, JsonSerializerOptions options) => writer.WritePropertyName(Spelling.WellFormed(value));
    }
}

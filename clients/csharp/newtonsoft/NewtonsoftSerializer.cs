// Add this file to a game that uses Newtonsoft.Json. It keeps to C# 9, as Unity does.
#nullable enable
using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Reflection;
using Newtonsoft.Json;
using Newtonsoft.Json.Linq;
using Newtonsoft.Json.Serialization;

namespace Custody
{
    /// <summary>Stores public properties and fields with Newtonsoft.Json, and honours its attributes.</summary>
    public sealed class NewtonsoftSerializer : ISerializer
    {
        private static readonly JsonSerializer Messages = new JsonSerializer { ContractResolver = new MessageResolver(), NullValueHandling = NullValueHandling.Ignore };
        private readonly JsonConverter[] own;
        private readonly JsonSerializer values = new JsonSerializer
        {
            ContractResolver = new ValueResolver(),
            ObjectCreationHandling = ObjectCreationHandling.Replace, // or a list's initial items come back with each load
            MetadataPropertyHandling = MetadataPropertyHandling.Ignore,
        };

        /// <summary>Makes a serializer, with the game's own converters ahead of Custody's.</summary>
        public NewtonsoftSerializer(params JsonConverter[] converters)
        {
            own = converters;
            foreach (var converter in converters.Append(new Scalars())) values.Converters.Add(converter);
        }

        /// <inheritdoc/>
        public string Write<T>(T value) => Spelling.WellFormed(WriteWith(values, value));

        /// <inheritdoc/>
        public T Read<T>(string json) => values.Deserialize<T>(new Reader(json))!;

        /// <inheritdoc/>
        public bool Same(string first, string second) => JToken.DeepEquals(JToken.ReadFrom(new Reader(first)), JToken.ReadFrom(new Reader(second)));

        /// <inheritdoc/>
        public IEnumerable<string>? NamesOf(Type type) => values.ContractResolver.ResolveContract(type) is JsonObjectContract { ExtensionDataGetter: null } contract
            ? contract.Properties.Where(p => !p.Ignored).Select(p => p.PropertyName!)
            : null;

        /// <inheritdoc/>
        public (string Name, ISerializer Serializer)? PartOf(Type type, MemberInfo member)
        {
            var part = (values.ContractResolver.ResolveContract(type) as JsonObjectContract)?.Properties.FirstOrDefault(p => !p.Ignored && p.UnderlyingName == member.Name);
            if (part is null) return null;
            return (part.PropertyName!, part.Converter is null ? this : new NewtonsoftSerializer(own.Prepend(part.Converter).ToArray()));
        }

        /// <inheritdoc/>
        public string WriteMessage(object message) => WriteWith(Messages, message);

        /// <inheritdoc/>
        public T? ReadMessage<T>(string json) where T : class => Messages.Deserialize<T>(new Reader(json));

        private static string WriteWith(JsonSerializer serializer, object? value)
        {
            using var text = new StringWriter(CultureInfo.InvariantCulture);
            serializer.Serialize(text, value);
            return text.ToString();
        }

        /// <summary>Leaves text that looks like a time alone, and knows how a number was spelled.</summary>
        private sealed class Reader : JsonTextReader
        {
            private readonly string json;

            public Reader(string json) : base(new StringReader(json.Replace('\n', ' ').Replace('\r', ' ')))
            {
                this.json = json;
                DateParseHandling = DateParseHandling.None;
                MaxDepth = Spelling.MaxDepth;
            }

            public string Number()
            {
                var end = Math.Min(LinePosition, json.Length);
                var start = end;
                while (start > 0 && "0123456789+-.eE".Contains(json[start - 1])) start--;
                return json[start..end];
            }
        }

        private sealed class Scalars : JsonConverter
        {
            private static readonly Dictionary<Type, Func<JsonReader, object>> Readers = new Dictionary<Type, Func<JsonReader, object>>
            {
                [typeof(long)] = r => Integer<long>(r),
                [typeof(ulong)] = r => Integer<ulong>(r),
                [typeof(int)] = r => Integer<int>(r),
                [typeof(uint)] = r => Integer<uint>(r),
                [typeof(short)] = r => Integer<short>(r),
                [typeof(ushort)] = r => Integer<ushort>(r),
                [typeof(sbyte)] = r => Integer<sbyte>(r),
                [typeof(byte)] = r => Integer<byte>(r),
                [typeof(double)] = r => Spelling.Finite(double.Parse(Number(r), CultureInfo.InvariantCulture)),
                [typeof(float)] = r => (float)Spelling.Finite(float.Parse(Number(r), CultureInfo.InvariantCulture)),
                [typeof(bool)] = r => Token(r, JsonToken.Boolean),
                [typeof(string)] = r => Token(r, JsonToken.String),
                [typeof(byte[])] = r => Convert.FromBase64String((string)Token(r, JsonToken.String)),
                [typeof(DateTimeOffset)] = r => Spelling.ReadTime((string)Token(r, JsonToken.String)),
                [typeof(DateTime)] = r => Spelling.ReadTime((string)Token(r, JsonToken.String)).UtcDateTime,
                [typeof(TimeSpan)] = r => Spelling.ReadDuration(Integer<long>(r)),
            };

            public override bool CanConvert(Type objectType) => Readers.ContainsKey(Nullable.GetUnderlyingType(objectType) ?? objectType);

            public override object? ReadJson(JsonReader reader, Type objectType, object? existingValue, JsonSerializer serializer)
            {
                if (reader.TokenType == JsonToken.Null) return objectType.IsValueType ? Activator.CreateInstance(objectType) : null;
                try
                {
                    return Readers[Nullable.GetUnderlyingType(objectType) ?? objectType](reader);
                }
                catch (Exception cause) when (cause is FormatException or OverflowException)
                {
                    throw new JsonSerializationException($"{reader.Path}: {cause.Message}", cause);
                }
            }

            public override void WriteJson(JsonWriter writer, object? value, JsonSerializer serializer)
            {
                if (value is double or float) Spelling.Finite(Convert.ToDouble(value, CultureInfo.InvariantCulture));
                writer.WriteValue(value switch
                {
                    DateTimeOffset time => Spelling.WriteTime(time),
                    DateTime time => Spelling.WriteTime(time),
                    TimeSpan duration => Spelling.WriteDuration(duration),
                    _ => value,
                });
            }

            private static T Integer<T>(JsonReader reader) where T : struct =>
                reader.Value is long plain ? (T)Convert.ChangeType(plain, typeof(T), CultureInfo.InvariantCulture) : Spelling.ReadInteger<T>(Number(reader));

            private static string Number(JsonReader reader)
            {
                var value = Token(reader, reader.TokenType == JsonToken.Integer ? JsonToken.Integer : JsonToken.Float);
                return reader is Reader source ? source.Number() : string.Format(CultureInfo.InvariantCulture, value is double ? "{0:R}" : "{0}", value);
            }

            private static object Token(JsonReader reader, JsonToken wanted) =>
                reader.TokenType == wanted ? reader.Value! : throw new FormatException($"a value of the sort {reader.TokenType} does not fit");
        }

        /// <summary>Left alone, the library drops unknown members and those with a private setter.</summary>
        private sealed class ValueResolver : DefaultContractResolver
        {
            protected override JsonObjectContract CreateObjectContract(Type objectType)
            {
                var contract = base.CreateObjectContract(objectType);
                contract.ExtensionDataSetter ??= (_, name, _) => throw new JsonSerializationException($"{objectType.Name} has no member {name}");
                return contract;
            }

            protected override JsonProperty CreateProperty(MemberInfo member, MemberSerialization memberSerialization)
            {
                var property = base.CreateProperty(member, memberSerialization);
                // A computed property is read and then passed over, or it would count as an unknown member.
                property.Writable |= member is PropertyInfo;
                property.ValueProvider = new KeepEmpty(property.ValueProvider!, settable: member is not PropertyInfo { SetMethod: null });
                return property;
            }
        }

        private sealed class KeepEmpty : IValueProvider
        {
            private readonly IValueProvider member;
            private readonly bool settable;

            public KeepEmpty(IValueProvider member, bool settable) => (this.member, this.settable) = (member, settable);

            public object? GetValue(object target) => member.GetValue(target);

            public void SetValue(object target, object? value)
            {
                if (settable && (value is not null || !Spelling.IsEmpty(member.GetValue(target)))) member.SetValue(target, value);
            }
        }

        private sealed class MessageResolver : DefaultContractResolver
        {
            protected override JsonProperty CreateProperty(MemberInfo member, MemberSerialization memberSerialization)
            {
                var property = base.CreateProperty(member, memberSerialization);
                property.PropertyName = char.ToLowerInvariant(member.Name[0]) + member.Name[1..];
                return property;
            }
        }
    }
}

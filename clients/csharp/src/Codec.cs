using Custody.Wire;

namespace Custody;

/// <summary>A record as stored, from which writes are worked out. Parts are never changed in place.</summary>
/// <param name="parts">The record in this client's spelling, so that a part which is only spelled differently is left alone.</param>
/// <param name="schema">The schema number that a write states.</param>
/// <param name="migration">What migrations changed, which goes with the first write.</param>
internal sealed class Stored(Parts parts, int schema, Write? migration = null)
{
    public Parts Parts { get; } = parts;

    public static IEnumerable<string> Changed(Parts before, Parts after) =>
        after.Where(part => before.GetValueOrDefault(part.Key) != part.Value).Select(part => part.Key).Concat(before.Keys.Where(name => !after.ContainsKey(name)));

    public Stored After(Parts written) => new(written, schema);

    public Write WriteOf(Basis on, Parts next)
    {
        var write = new Write(on) { Schema = schema, Set = new(migration?.Set ?? []), Remove = [.. migration?.Remove ?? []] };
        foreach (var name in Changed(Parts, next))
        {
            write.Set.Remove(name);
            write.Remove.Remove(name);
            if (next.TryGetValue(name, out var text)) write.Set[name] = text;
            else write.Remove.Add(name);
        }
        return write;
    }
}

/// <summary>Turns the values of one kind into parts and back, and runs its migrations and validation.</summary>
internal sealed class Codec<T>(string kind, ISerializer serializer, KindOptions<T> options)
{
    private readonly Action<Fields>[] migrations = [.. options.Migrations];
    private readonly Func<T, string?>? validate = options.Validate;
    private readonly Lazy<HashSet<string>?> known = new(() => serializer.NamesOf(typeof(T))?.ToHashSet());

    public int Schema => migrations.Length;

    public bool Validates => validate is not null;

    public Parts Migrate(Parts parts, int from)
    {
        if (from > Schema) throw new InvalidDataException($"it is stored at schema {from}, and this server knows only {Schema}");
        if (from == Schema) return parts;
        var fields = new Fields(serializer, parts);
        foreach (var migrate in migrations.Skip(from)) migrate(fields);
        return fields.Parts;
    }

    public (T Value, Stored Stored) Load(Record record)
    {
        try
        {
            var parts = Migrate(record.Parts, record.Schema);
            var names = known.Value;
            foreach (var stranger in parts.Keys.Where(name => names?.Contains(name) == false))
            {
                if (names!.FirstOrDefault(name => !parts.ContainsKey(name) && name.Equals(stranger, StringComparison.OrdinalIgnoreCase)) is { } twin)
                {
                    throw new InvalidDataException($"it has the member {stranger}, which {typeof(T).Name} spells {twin}");
                }
            }
            var value = Decode(parts.Where(part => names?.Contains(part.Key) != false));
            var migration = parts == record.Parts ? null : new Stored(record.Parts, Schema).WriteOf(new(), parts);
            return (value, new(Split(serializer.Write(value)), Schema, migration));
        }
        catch (Exception cause)
        {
            throw CustodyException.About(ErrorCode.Schema, kind, record.Id, $"it cannot be read: {cause.Message}", cause);
        }
    }

    public T Decode(IEnumerable<KeyValuePair<string, string>> parts) => serializer.Read<T>(serializer.Join(parts));

    public Parts Encode(T value, out T copy)
    {
        var parts = Split(serializer.Encode(value, out copy));
        if (Validates) Validate(Decode(parts));
        return parts;
    }

    public void Validate(T value)
    {
        if (validate?.Invoke(value) is { } why) throw CustodyException.Invalid($"{kind}: Validate refused it: {why}");
    }

    private Parts Split(string json) => serializer.Split(json) ?? throw CustodyException.Invalid($"{kind}: a record must be an object, and not null, a list or a plain value");
}

using System.Text;

namespace Custody;

/// <summary>What the client does with a serializer.</summary>
internal static class Json
{
    /// <summary>Returns an ID or a name unless it would change on its way to the server.</summary>
    public static string Name(string text)
    {
        try
        {
            return Spelling.WellFormed(text);
        }
        catch (ArgumentException cause)
        {
            throw CustodyException.Invalid("an ID, a key or a name must be well-formed text, and not null", cause);
        }
    }

    /// <summary>Writes a value that is only ever compared.</summary>
    public static string Describe<T>(this ISerializer serializer, T value)
    {
        try
        {
            return serializer.Write(value);
        }
        catch (Exception cause)
        {
            throw CustodyException.Invalid($"a {typeof(T).Name} cannot be stored: {cause.Message}", cause);
        }
    }

    /// <summary>Writes a value, and refuses it unless it reads back the same. The copy is what was read back.</summary>
    public static string Encode<T>(this ISerializer serializer, T value, out T copy)
    {
        var text = serializer.Describe(value);
        copy = value;
        if (typeof(T).IsPrimitive) return text;
        try
        {
            copy = serializer.Read<T>(text);
        }
        catch (Exception cause)
        {
            throw CustodyException.Invalid($"a {typeof(T).Name} could not be read back: {cause.Message}", cause);
        }
        var again = serializer.Describe(copy);
        if (again == text || serializer.Same(text, again)) return text;
        var kept = serializer.Split(again);
        var lost = serializer.Split(text)?.FirstOrDefault(part => kept?.GetValueOrDefault(part.Key) != part.Value).Key;
        throw CustodyException.Invalid($"{typeof(T).Name}{(lost is null ? "" : ".")}{lost} would not read back as it is; give each member in it a setter, or mark the member [JsonIgnore]");
    }

    /// <summary>Returns the exact text of each member of valid JSON, or null if it is no object.</summary>
    public static Parts? Split(this ISerializer serializer, string json)
    {
        if (json.TrimStart()[0] != '{') return null;
        var parts = new Parts();
        for (int i = 0, depth = 0, start = 0, colon = 0; i < json.Length; i++)
        {
            switch (json[i])
            {
                case '"':
                    while (json[++i] != '"') i += json[i] == '\\' ? 1 : 0;
                    break;
                case '{' or '[':
                    if (depth++ == 0) start = i + 1;
                    break;
                case ':' when depth == 1:
                    colon = i;
                    break;
                case ',' or '}' when depth == 1 && colon > start:
                    var name = json[start..colon].Trim();
                    parts[name.Contains('\\') ? serializer.Read<string>(name) : name[1..^1]] = json[(colon + 1)..i].Trim();
                    start = i + 1;
                    break;
                case '}' or ']':
                    depth--;
                    break;
            }
        }
        return parts;
    }

    public static string Join(this ISerializer serializer, IEnumerable<KeyValuePair<string, string>> parts)
    {
        var json = new StringBuilder("{");
        foreach (var (name, text) in parts) json.Append(json.Length > 1 ? "," : "").Append(serializer.Write(name)).Append(':').Append(text);
        return json.Append('}').ToString();
    }
}
